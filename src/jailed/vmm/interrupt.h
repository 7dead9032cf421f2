#pragma once

/* A device's edge-triggered interrupt line. Devices know no more of the machine than this. */
struct interrupt {
    void (*pulse)(unsigned number);
    unsigned number;
};

static inline void interrupt_raise(const struct interrupt *interrupt) {
    interrupt->pulse(interrupt->number);
}
