#pragma once

/* For the shells' completion. `words` are those after "mayfly", and the last is being typed. Prints
 * what it may become, one on each line; with nothing, the shell offers files. */
void print_completions(int count, char **words);
