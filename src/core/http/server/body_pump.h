/* Streams a request's body into a socket, in constant memory. */
#pragma once

#include "core/http/server/request.h"

struct body_pump_hooks {
    /* Optional: the socket has taken all, or will take no more. */
    void (*fed)(struct request *request);
    /* The last call: the request is going. If it was cut short, the reader is about to find an end
     * that is none. */
    void (*closed)(void *userdata, bool was_cut_short);
};

/* Takes the socket, and closes it at the end. What it will not take is dropped. */
void body_pump_begin(struct request *request, int socket, const struct body_pump_hooks *hooks,
                     void *userdata);
