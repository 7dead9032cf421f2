#pragma once

/* As env and timeout do: these tell mayfly's own failures from the command's. */
#define EXIT_TIMED_OUT 124
#define EXIT_MAYFLY_FAILED 125

/* `mayfly run`. Returns the exit status. */
int command_run(int argc, char **argv);
