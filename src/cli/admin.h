#pragma once

/* `mayfly tenant`, `token`, `secret`, `volume` and `host`. Returns the exit status. */
int command_admin(int argc, char **argv);
