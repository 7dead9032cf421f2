/* For any queue that virtqueue_is_valid accepts, and a guest that may change any byte between any
 * two readings: virtqueue_pop ends, reads only the queue's own areas, and stays within its arrays.
 * Chains have up to 8 parts here, since 64 would take too long.
 * Translation, which has its own proof, may refuse any range here. */
#include <linux/virtio_ring.h>

#include "jailed/vmm/virtio/queue.h"
#include "proof.h"

static struct virtqueue queue;
static bool is_running, has_refused;
static int readings;
static uint16_t field, offered;

void *guest_memory_at(struct guest_memory *memory, uint64_t address, uint64_t size,
                      enum memory_access access) {
    field = nondet_number();
    if (!is_running)
        return nondet_choice() ? &field : NULL;
    /* First the ring's index, then one of its entries, and then the buffers. */
    if (++readings > 2) {
        __CPROVER_assert(readings - 2 <= CHAIN_PARTS_MAX, "each part has a place");
        bool is_given = nondet_choice();
        has_refused |= !is_given;
        return is_given ? &field : NULL;
    }
    offered = readings == 1 ? field : offered;
    __CPROVER_assert(address - queue.available < 4 + 2 * queue.size, "it reads within the ring");
    return &field;
}

bool guest_memory_read(struct guest_memory *memory, uint64_t address, void *data, size_t size) {
    __CPROVER_assert(size == sizeof(struct vring_desc) &&
                         address - queue.descriptors < size * queue.size,
                     "it reads within the table");
    *(struct vring_desc *)data =
        (struct vring_desc){nondet_number(), nondet_number(), nondet_number(), nondet_number()};
    return nondet_choice();
}

int main(void) {
    static struct chain chain;
    queue = (struct virtqueue){nondet_number(), nondet_number(), nondet_number(), nondet_number(),
                               .next_available = nondet_number()};
    __CPROVER_assume(virtqueue_is_valid(&queue, NULL));
    is_running = true;
    uint16_t before = queue.next_available;
    if (virtqueue_pop(&queue, NULL, &chain) <= 0)
        return 0;
    __CPROVER_assert(chain.readable.count + chain.writable.count == readings - 2,
                     "each part took one");
    __CPROVER_assert(!has_refused, "each part was translated");
    __CPROVER_assert((uint16_t)(offered - before) <= queue.size, "no more is offered than fits");
    __CPROVER_assert(chain.head < queue.size, "the head is in the table");
    __CPROVER_assert(chain.readable.size + chain.writable.size <= CHAIN_BYTES_MAX,
                     "it is not too large");
    return 0;
}
