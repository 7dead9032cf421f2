#include "services/storage/streams.h"

#include <string.h>
#include <sys/param.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/disk_reserve.h"
#include "lib/io.h"
#include "lib/parallel.h"
#include "services/storage/objects.h"

#define CHUNK_BYTES_MIN (64 * KIB)
/* Past the least, one place in 128 KiB ends a chunk. */
#define CUT_BITS 17

struct transfer {
    struct chunk_store *chunk_store;
    struct piece *pieces;
    int fd;
};

/* SplitMix64. */
static uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* A gear hash: each byte is shifted out after 64 more. */
size_t stream_cut(const struct store_key *key, const uint8_t *data, size_t size) {
    struct hasher hasher;
    hasher_begin(&hasher, &key->secret);
    hasher_add_string(&hasher, "cuts");
    uint64_t seed, gears[UINT8_MAX + 1], hash = 0;
    memcpy(&seed, hasher_end(&hasher).bytes, sizeof seed);
    for (size_t i = 0; i < ARRAY_SIZE(gears); i++)
        gears[i] = scramble(seed + i * 0x9e3779b97f4a7c15);

    size = MIN(size, CHUNK_BYTES_MAX);
    for (size_t i = CHUNK_BYTES_MIN - 64; i < size; i++) {
        hash = (hash << 1) + gears[data[i]];
        if (i >= CHUNK_BYTES_MIN && hash >> (64 - CUT_BITS) == 0)
            return i + 1;
    }
    return size;
}

static int store_piece(void *userdata, size_t index, struct failure *failure) {
    const struct transfer *transfer = userdata;
    struct piece *piece = &transfer->pieces[index];
    AUTO_FREE char *data = allocate(piece->size);
    int result = read_all_at(transfer->fd, data, piece->size, piece->offset);
    return result < 0 ? fail_because(failure, result, "cannot read the snapshot's draft")
                      : chunk_put(transfer->chunk_store, data, piece->size, &piece->chunk, failure);
}

int stream_store(struct chunk_store *chunk_store, struct manifest *manifest, enum part part, int fd,
                 struct failure *failure) {
    AUTO_BUFFER struct buffer window = {0};
    size_t first = manifest_count(manifest);
    for (uint64_t offset = 0;;) {
        size_t wanted = CHUNK_BYTES_MAX - window.size;
        ssize_t count =
            pread(fd, buffer_reserve(&window, wanted), wanted, (off_t)(offset + window.size));
        if (count < 0)
            return fail_errno(failure, "cannot read the snapshot's draft");
        window.size += count;
        if (window.size == 0)
            break;
        struct piece piece = {
            part, stream_cut(&chunk_store->key, (uint8_t *)window.data, window.size), offset};
        buffer_append(&manifest->pieces, &piece, sizeof piece);
        buffer_consume(&window, piece.size);
        offset += piece.size;
    }
    struct transfer transfer = {chunk_store, manifest_piece(manifest, first), fd};
    return parallel_run(manifest_count(manifest) - first, objects()->threads, store_piece,
                        &transfer, failure);
}

static int fetch_piece(void *userdata, size_t index, struct failure *failure) {
    const struct transfer *transfer = userdata;
    const struct piece *piece = &transfer->pieces[index];
    AUTO_BUFFER struct buffer data = {0};
    if (chunk_get(transfer->chunk_store, &piece->chunk, piece->size, &data, failure) < 0)
        return failure->error;
    int result = (piece->part == PART_STATE ? 0 : disk_check_room(transfer->fd))
                     ?: write_all_at(transfer->fd, data.data, data.size, piece->offset);
    return result < 0 ? fail_because(failure, result, "cannot unpack the snapshot") : 0;
}

int stream_fetch(const struct chunk_store *chunk_store, const struct manifest *manifest,
                 enum part part, int fd, struct failure *failure) {
    size_t first = manifest_seek(manifest, part, 0), end = manifest_seek(manifest, part + 1, 0);
    struct transfer transfer = {(struct chunk_store *)chunk_store, manifest_piece(manifest, first),
                                fd};
    return parallel_run(end - first, objects()->threads, fetch_piece, &transfer, failure);
}
