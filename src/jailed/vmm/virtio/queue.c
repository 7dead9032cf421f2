#include "jailed/vmm/virtio/queue.h"

#include <errno.h>
#include <linux/virtio_ring.h>
#include <string.h>

/* Both rings start with 16 bits of flags and a 16-bit index, and end with an event index. */
#define RING_FLAGS 0
#define RING_INDEX 2
#define RING_ENTRIES 4
#define RING_OVERHEAD 6

static bool area_is_valid(struct guest_memory *memory, uint64_t address, uint64_t size,
                          uint64_t alignment) {
    return address % alignment == 0 && guest_memory_at(memory, address, size, MEMORY_READ);
}

bool virtqueue_is_valid(const struct virtqueue *queue, struct guest_memory *memory) {
    uint64_t size = queue->size;
    return size > 0 && size <= QUEUE_SIZE_MAX && powerof2(size) &&
           area_is_valid(memory, queue->descriptors, size * sizeof(struct vring_desc),
                         VRING_DESC_ALIGN_SIZE) &&
           area_is_valid(memory, queue->available, RING_OVERHEAD + size * sizeof(uint16_t),
                         VRING_AVAIL_ALIGN_SIZE) &&
           area_is_valid(memory, queue->used, RING_OVERHEAD + size * sizeof(struct vring_used_elem),
                         VRING_USED_ALIGN_SIZE);
}

static uint16_t load_available(const struct virtqueue *queue, struct guest_memory *memory,
                               uint64_t offset) {
    const uint16_t *field =
        guest_memory_at(memory, queue->available + offset, sizeof *field, MEMORY_READ);
    return field ? __atomic_load_n(field, __ATOMIC_ACQUIRE) : 0;
}

uint16_t virtqueue_offered(const struct virtqueue *queue, struct guest_memory *memory) {
    return load_available(queue, memory, RING_INDEX);
}

static bool add_part(struct chain *chain, struct guest_memory *memory,
                     const struct vring_desc *descriptor) {
    bool writable = descriptor->flags & VRING_DESC_F_WRITE;
    /* Section 2.7.4.2: readable parts come first. */
    if ((descriptor->flags & VRING_DESC_F_INDIRECT) || (!writable && chain->writable.count > 0) ||
        chain->readable.size + chain->writable.size + descriptor->len > CHAIN_BYTES_MAX)
        return false;

    void *data = guest_memory_at(memory, descriptor->addr, descriptor->len,
                                 writable ? MEMORY_WRITE : MEMORY_READ);
    if (!data)
        return false;
    struct scatter *scatter = writable ? &chain->writable : &chain->readable;
    scatter->parts[scatter->count++] = (struct iovec){data, descriptor->len};
    scatter->size += descriptor->len;
    return true;
}

static bool walk_chain(const struct virtqueue *queue, struct guest_memory *memory,
                       struct chain *chain) {
    chain->readable.count = chain->writable.count = 0;
    chain->readable.size = chain->writable.size = 0;

    uint16_t index = chain->head;
    /* The bound also ends a chain that loops. */
    for (unsigned length = 0; length < MIN(queue->size, CHAIN_PARTS_MAX); length++) {
        struct vring_desc descriptor;
        if (index >= queue->size ||
            !guest_memory_read(memory, queue->descriptors + index * sizeof descriptor, &descriptor,
                               sizeof descriptor) ||
            !add_part(chain, memory, &descriptor))
            return false;
        if (!(descriptor.flags & VRING_DESC_F_NEXT))
            return true;
        index = descriptor.next;
    }
    return false;
}

int virtqueue_pop(struct virtqueue *queue, struct guest_memory *memory, struct chain *ret_chain) {
    uint16_t waiting = virtqueue_offered(queue, memory) - queue->next_available;
    if (waiting == 0)
        return 0;
    if (waiting > queue->size)
        return -EBADMSG;

    ret_chain->head = load_available(
        queue, memory, RING_ENTRIES + (queue->next_available % queue->size) * sizeof(uint16_t));
    if (!walk_chain(queue, memory, ret_chain))
        return -EBADMSG;
    queue->next_available++;
    return 1;
}

void virtqueue_unpop(struct virtqueue *queue) {
    queue->next_available--;
}

void virtqueue_push(struct virtqueue *queue, struct guest_memory *memory, uint16_t head,
                    uint32_t written) {
    virtqueue_push_all(queue, memory, &(struct used_chain){head, written}, 1);
}

void virtqueue_push_all(struct virtqueue *queue, struct guest_memory *memory,
                        const struct used_chain *chains, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct vring_used_elem entry = {.id = chains[i].head, .len = chains[i].written};
        uint64_t slot = queue->next_used++ % queue->size;
        guest_memory_write(memory, queue->used + RING_ENTRIES + slot * sizeof entry, &entry,
                           sizeof entry);
    }

    uint16_t *index =
        guest_memory_at(memory, queue->used + RING_INDEX, sizeof *index, MEMORY_WRITE);
    if (index)
        __atomic_store_n(index, queue->next_used, __ATOMIC_RELEASE);
    queue->news += count;
}

bool virtqueue_wants_interrupt(struct virtqueue *queue, struct guest_memory *memory,
                               bool has_event_indexes) {
    if (queue->news == 0)
        return false;
    uint16_t told = queue->next_used - queue->news;
    queue->news = 0;
    /* Section 2.7.7: the used index must be visible before the driver's wish is read. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!has_event_indexes)
        return !(load_available(queue, memory, RING_FLAGS) & VRING_AVAIL_F_NO_INTERRUPT);
    uint16_t wish = load_available(queue, memory, RING_ENTRIES + queue->size * sizeof(uint16_t));
    return vring_need_event(wish, queue->next_used, told);
}

/* A buffer that is offered during this may have gone unnoticed, so it asks again; and an honest
 * driver runs out of buffers. A needless write would cost each clone a page. */
void virtqueue_ask_for_notice(const struct virtqueue *queue, struct guest_memory *memory) {
    uint64_t address = queue->used + RING_ENTRIES + queue->size * sizeof(struct vring_used_elem);
    for (unsigned tries = 0; tries <= queue->size; tries++) {
        uint16_t asked, offered = virtqueue_offered(queue, memory);
        if (!guest_memory_read(memory, address, &asked, sizeof asked) || asked == offered)
            return;
        uint16_t *wish = guest_memory_at(memory, address, sizeof *wish, MEMORY_WRITE);
        __atomic_store_n(wish, offered, __ATOMIC_SEQ_CST);
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    }
}

void scatter_append(struct scatter *scatter, const struct scatter *whole, size_t offset,
                    size_t size) {
    for (int i = 0; i < whole->count && size > 0 && scatter->count < CHAIN_PARTS_MAX; i++) {
        const struct iovec *part = &whole->parts[i];
        if (offset >= part->iov_len) {
            offset -= part->iov_len;
            continue;
        }
        size_t taken = MIN(part->iov_len - offset, size);
        scatter->parts[scatter->count++] = (struct iovec){(char *)part->iov_base + offset, taken};
        scatter->size += taken;
        size -= taken;
        offset = 0;
    }
}

void scatter_slice(const struct scatter *whole, size_t offset, size_t size,
                   struct scatter *ret_slice) {
    ret_slice->count = 0;
    ret_slice->size = 0;
    scatter_append(ret_slice, whole, offset, size);
}

size_t scatter_read(const struct scatter *scatter, size_t offset, void *data, size_t size) {
    struct scatter slice;
    scatter_slice(scatter, offset, size, &slice);
    for (int i = 0; i < slice.count; i++)
        data = mempcpy(data, slice.parts[i].iov_base, slice.parts[i].iov_len);
    /* The compiler may not go back to guest memory in place of the copy. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return slice.size;
}

size_t scatter_write(const struct scatter *scatter, size_t offset, const void *data, size_t size) {
    struct scatter slice;
    scatter_slice(scatter, offset, size, &slice);
    for (int i = 0; i < slice.count; i++) {
        memcpy(slice.parts[i].iov_base, data, slice.parts[i].iov_len);
        data = (const char *)data + slice.parts[i].iov_len;
    }
    return slice.size;
}
