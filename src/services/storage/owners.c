#include "services/storage/owners.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/allocate.h"

static int by_name(const void *a, const void *b) {
    return strcmp(a, b);
}

struct owner *owner_named(const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *owners;
    struct owner *fresh = NEW(struct owner);
    snprintf(fresh->name, sizeof fresh->name, "%s", name);
    pthread_mutex_lock(&lock);
    struct owner *const *node = tsearch(fresh, &owners, by_name);
    if (!node)
        abort();
    struct owner *owner = *node;
    pthread_mutex_unlock(&lock);
    if (owner != fresh)
        free(fresh);
    return owner;
}
