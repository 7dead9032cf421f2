/* A host by itself. After each input it must still serve, and have nothing left. */
#include "core.h"

void fuzz_prepare(void) {
    core_start("", NULL);
    core_restore_order();
}

void fuzz(struct input *input) {
    bool must_restore = is_unruly(*input);
    struct input data;
    core_begin();
    for (int step; (step = take_step(input, &data)) >= 0; settle())
        core_take_turn(step, data);
    core_end_everything();
    if (must_restore)
        core_restore_order();
}
