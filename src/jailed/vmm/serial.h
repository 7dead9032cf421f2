/* A 16450 UART that only transmits, into the console file. */
#pragma once

#include "jailed/common/console.h"
#include "jailed/vmm/interrupt.h"
#include "jailed/vmm/state.h"

#define SERIAL_REGISTER_COUNT 8

struct serial {
    struct interrupt interrupt;
    struct console console;
    char line[256];
    size_t line_size;
    struct {
        uint8_t divisor[2];
        uint8_t interrupt_enable, line_control, modem_control, scratch;
        uint8_t interrupt_pending;
    } registers;
};

uint8_t serial_read(struct serial *serial, unsigned offset);
void serial_write(struct serial *serial, unsigned offset, uint8_t value);
/* Writes out an unfinished line. */
void serial_flush(struct serial *serial);
/* The log so far is part of the state, so that a clone's console begins with its boot. */
void serial_state(struct serial *serial, struct state *state);
