/* Runs a program's own main, on a thread that takes turns with the fuzzer. */
#pragma once

/* Both return once the program has nothing to do. */
void program_launch(const char *const *arguments);
void program_step(void);
/* In the program's thread, in place of a wait. */
void program_pause(void);
