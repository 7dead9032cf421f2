/* What is remembered of each owner between requests. Any thread may call this. */
#pragma once

#include "services/storage/collector.h"

struct owner {
    char name[64];               /* first, so that a name can stand for an owner in a search */
    atomic_uint_least64_t bytes; /* that it has stored */
    struct sweep sweep;          /* for one round at a time, which service.c sees to */
};

struct owner *owner_named(const char *name);
