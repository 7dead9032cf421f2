#pragma once

/* `mayfly audit`. Returns the exit status. */
int command_audit(int argc, char **argv);
