#include "lib/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "lib/text.h"

void random_bytes(void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(getrandom((char *)data + done, size - done, 0));
        if (count < 0)
            abort();
        done += count;
    }
}

void random_id(char *text, size_t capacity) {
    random_bytes(text, capacity - 1);
    format_id(text, capacity, (const uint8_t *)text);
}
