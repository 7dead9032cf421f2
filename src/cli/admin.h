#pragma once

/* `mayfly tenant`, `token`, `secret` and `host`. Returns the exit status. */
int command_admin(int argc, char **argv);
