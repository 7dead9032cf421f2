#include "jailed/vmm/serial.h"

#include <linux/serial_reg.h>

#include "lib/io.h"

void serial_flush(struct serial *serial) {
    console_write(&serial->console, serial->line, serial->line_size);
    serial->line_size = 0;
}

static void transmit(struct serial *serial, char character) {
    if (character != '\r')
        serial->line[serial->line_size++] = character;
    if (character == '\n' || serial->line_size == sizeof serial->line)
        serial_flush(serial);
}

/* The transmitter is always empty, and says so whenever the driver wants to hear it. */
static void announce_empty(struct serial *serial) {
    bool wanted = serial->registers.interrupt_enable & UART_IER_THRI;
    if (wanted && !serial->registers.interrupt_pending)
        interrupt_raise(&serial->interrupt);
    serial->registers.interrupt_pending = wanted;
}

static bool is_divisor(const struct serial *serial, unsigned offset) {
    return (serial->registers.line_control & UART_LCR_DLAB) && offset <= UART_DLM;
}

uint8_t serial_read(struct serial *serial, unsigned offset) {
    if (is_divisor(serial, offset))
        return serial->registers.divisor[offset];
    switch (offset) {
    case UART_IER:
        return serial->registers.interrupt_enable;
    case UART_IIR: {
        bool pending = serial->registers.interrupt_pending;
        serial->registers.interrupt_pending = false;
        return pending ? UART_IIR_THRI : UART_IIR_NO_INT;
    }
    case UART_LCR:
        return serial->registers.line_control;
    case UART_MCR:
        return serial->registers.modem_control;
    case UART_LSR:
        return UART_LSR_THRE | UART_LSR_TEMT;
    case UART_MSR:
        return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
    case UART_SCR:
        return serial->registers.scratch;
    default:
        return 0;
    }
}

void serial_write(struct serial *serial, unsigned offset, uint8_t value) {
    if (is_divisor(serial, offset)) {
        serial->registers.divisor[offset] = value;
        return;
    }
    switch (offset) {
    case UART_TX:
        transmit(serial, (char)value);
        announce_empty(serial);
        break;
    case UART_IER:
        serial->registers.interrupt_enable = value & 0x0f;
        announce_empty(serial);
        break;
    case UART_LCR:
        serial->registers.line_control = value;
        break;
    case UART_MCR:
        serial->registers.modem_control = value;
        break;
    case UART_SCR:
        serial->registers.scratch = value;
        break;
    default:
        break;
    }
}

void serial_state(struct serial *serial, struct state *state) {
    serial_flush(serial);
    STATE_FIELD(state, serial->registers);
    STATE_FIELD(state, serial->console.written);

    size_t kept = MIN(serial->console.written, VMM_CONSOLE_RING_BYTES);
    for (size_t done = 0; done < kept && !state->error;) {
        char piece[4096] = {0};
        size_t size = MIN(kept - done, sizeof piece);
        if (!state->loading)
            read_all_at(serial->console.fd, piece, size, CONSOLE_RING_OFFSET + done);
        state_bytes(state, piece, size);
        if (state->loading)
            write_all_at(serial->console.fd, piece, size, CONSOLE_RING_OFFSET + done);
        done += size;
    }
    if (state->loading)
        serial_flush(serial);
}
