/* The split virtqueue (virtio 1.2, section 2.7), without indirect descriptors.
 * The guest owns every byte of it, and may change any of them at any time. */
#pragma once

#include <sys/uio.h>

#include "jailed/vmm/memory.h"

#define QUEUE_SIZE_MAX 256
/* The proof takes a smaller one. */
#ifndef CHAIN_PARTS_MAX
#define CHAIN_PARTS_MAX 64
#endif
#define CHAIN_BYTES_MAX (128 * MIB)

/* Saved as it is, so it holds no pointer. */
struct virtqueue {
    uint64_t descriptors, available, used; /* guest addresses */
    uint32_t size;
    uint32_t ready;
    uint16_t next_available, next_used;
    uint32_t news; /* buffers used since an interrupt was last considered */
};

/* Checked pieces of guest memory that count as one run of bytes. */
struct scatter {
    struct iovec parts[CHAIN_PARTS_MAX];
    int count;
    size_t size;
};

struct chain {
    uint16_t head;
    struct scatter readable, writable;
};

struct used_chain {
    uint16_t head;
    uint32_t written;
};

/* Whether the size and the three areas are sound. The rest needs a queue that is. */
bool virtqueue_is_valid(const struct virtqueue *queue, struct guest_memory *memory);

/* How many buffers the driver has ever offered, modulo 65,536. */
uint16_t virtqueue_offered(const struct virtqueue *queue, struct guest_memory *memory);

/* Returns 1 with the next chain, 0 if there is none, or -EBADMSG if the guest broke a rule. */
int virtqueue_pop(struct virtqueue *queue, struct guest_memory *memory, struct chain *ret_chain);
/* Puts the last chain back, unused. */
void virtqueue_unpop(struct virtqueue *queue);
void virtqueue_push(struct virtqueue *queue, struct guest_memory *memory, uint16_t head,
                    uint32_t written);
/* The driver sees all of them at once. */
void virtqueue_push_all(struct virtqueue *queue, struct guest_memory *memory,
                        const struct used_chain *chains, size_t count);
/* True once for each batch of used buffers, unless the driver has asked for no interrupt. */
bool virtqueue_wants_interrupt(struct virtqueue *queue, struct guest_memory *memory,
                               bool has_event_indexes);
/* With event indexes, the driver notifies once, for the first buffer that it offers after this. */
void virtqueue_ask_for_notice(const struct virtqueue *queue, struct guest_memory *memory);

/* The part of `whole` from `offset`, cut to at most `size` bytes. */
void scatter_slice(const struct scatter *whole, size_t offset, size_t size,
                   struct scatter *ret_slice);
/* Adds such a part to `scatter`, as far as that has room. */
void scatter_append(struct scatter *scatter, const struct scatter *whole, size_t offset,
                    size_t size);
/* Both copy as much of the range as exists, and return how much that was. */
size_t scatter_read(const struct scatter *scatter, size_t offset, void *data, size_t size);
size_t scatter_write(const struct scatter *scatter, size_t offset, const void *data, size_t size);
