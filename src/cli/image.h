#pragma once

/* `mayfly image`. Returns the exit status. */
int command_image(int argc, char **argv);
