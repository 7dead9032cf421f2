#include "services/storage/spans.h"

#include <string.h>
#include <sys/param.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/disk_reserve.h"
#include "lib/io.h"
#include "lib/layer.h"
#include "lib/parallel.h"
#include "services/storage/objects.h"

struct transfer {
    struct chunk_store *chunk_store;
    const struct region *region;
    struct piece *pieces;
};

static uint64_t bit(uint64_t page) {
    return (uint64_t)1 << page;
}

/* Into memory that is zeroed. Past the end of a file, and without one, it stays so. */
static int read_span(int fd, uint8_t *span, uint64_t offset, struct failure *failure) {
    int result = fd < 0 ? 0 : read_all_at(fd, span, SPAN_BYTES, offset);
    return result < 0 && result != -ENODATA
               ? fail_because(failure, result, "cannot read the snapshot's pages")
               : 0;
}

/* It comes with all pages that may differ, and leaves with those that do. */
static int store_span(void *userdata, size_t index, struct failure *failure) {
    const struct transfer *transfer = userdata;
    const struct region *region = transfer->region;
    struct piece *piece = &transfer->pieces[index];
    uint64_t written = piece->pages, touched = piece->pages | piece->zeros;
    piece->pages = piece->zeros = 0;
    const bool has_base = !layer_has_hole(region->base, piece->offset, SPAN_BYTES);
    if (!written && !has_base)
        return 0;

    AUTO_FREE uint8_t *own = allocate(SPAN_BYTES), *base = has_base ? allocate(SPAN_BYTES) : NULL;
    if (read_span(written ? region->fd : -1, own, region->start + piece->offset, failure) < 0 ||
        (base && read_span(region->base, base, piece->offset, failure) < 0))
        return failure->error;
    for (uint64_t i = 0; i < SPAN_PAGES; i++) {
        const uint8_t *page = own + i * LAYER_PAGE;
        if (!(touched & bit(i)) ||
            (base ? memcmp(page, base + i * LAYER_PAGE, LAYER_PAGE) == 0 : page_is_zero(page)))
            continue;
        if (page_is_zero(page)) {
            piece->zeros |= bit(i);
        } else {
            piece->pages |= bit(i);
            memmove(own + piece->size, page, LAYER_PAGE);
            piece->size += LAYER_PAGE;
        }
    }
    return piece->size == 0
               ? 0
               : chunk_put(transfer->chunk_store, own, piece->size, &piece->chunk, failure);
}

static void note_extent(struct buffer *pieces, const struct region *region,
                        const struct extent *extent) {
    uint64_t page = extent->first - region->start / LAYER_PAGE;
    for (uint64_t end = page + extent->count, width; page < end; page += width) {
        struct piece fresh = {region->part, .offset = page / SPAN_PAGES * SPAN_BYTES};
        if (pieces->size == 0 ||
            ((struct piece *)(pieces->data + pieces->size))[-1].offset != fresh.offset)
            buffer_append(pieces, &fresh, sizeof fresh);
        struct piece *piece = (struct piece *)(pieces->data + pieces->size) - 1;
        width = MIN(SPAN_PAGES - page % SPAN_PAGES, end - page);
        *(extent->kind == EXTENT_DATA ? &piece->pages : &piece->zeros) |=
            UINT64_MAX >> (SPAN_PAGES - width) << page % SPAN_PAGES;
    }
}

int spans_store(struct chunk_store *chunk_store, struct manifest *manifest,
                const struct region *region, const struct buffer *extents,
                struct failure *failure) {
    AUTO_BUFFER struct buffer pieces = {0};
    const struct extent *all = (const struct extent *)extents->data;
    for (size_t i = 0; i < extents->size / sizeof *all; i++)
        if (all[i].first * LAYER_PAGE - region->start < region->size)
            note_extent(&pieces, region, &all[i]);

    struct transfer transfer = {chunk_store, region, (struct piece *)pieces.data};
    size_t count = pieces.size / sizeof(struct piece);
    if (parallel_run(count, objects()->threads, store_span, &transfer, failure) < 0)
        return failure->error;
    for (size_t i = 0; i < count; i++)
        if (transfer.pieces[i].pages | transfer.pieces[i].zeros)
            buffer_append(&manifest->pieces, &transfer.pieces[i], sizeof(struct piece));
    return 0;
}

int span_assemble(const struct chunk_store *chunk_store, const struct piece *piece, int base,
                  uint8_t span[static SPAN_BYTES], struct failure *failure) {
    AUTO_BUFFER struct buffer data = {0};
    memset(span, 0, SPAN_BYTES);
    if (read_span(~(piece->pages | piece->zeros) ? base : -1, span, piece->offset, failure) < 0 ||
        (piece->size > 0 && chunk_get(chunk_store, &piece->chunk, piece->size, &data, failure) < 0))
        return failure->error;
    for (uint64_t i = 0, taken = 0; i < SPAN_PAGES; i++) {
        if (data.data && piece->pages & bit(i))
            memcpy(span + i * LAYER_PAGE, data.data + taken++ * LAYER_PAGE, LAYER_PAGE);
        else if (piece->zeros & bit(i))
            memset(span + i * LAYER_PAGE, 0, LAYER_PAGE);
    }
    return 0;
}

static int fetch_span(void *userdata, size_t index, struct failure *failure) {
    const struct transfer *transfer = userdata;
    const struct piece *piece = &transfer->pieces[index];
    AUTO_FREE uint8_t *span = allocate(SPAN_BYTES);
    if (piece->offset >= transfer->region->size)
        return fail(failure, -EBADMSG, "the snapshot is corrupt: it has pages past its end");
    if (span_assemble(transfer->chunk_store, piece, -1, span, failure) < 0)
        return failure->error;
    int result = disk_check_room(transfer->region->fd);
    for (uint64_t start = 0, end = 0; start < SPAN_PAGES && result == 0; start = ++end) {
        while (end < SPAN_PAGES && piece->pages & bit(end))
            end++;
        result = write_all_at(transfer->region->fd, span + start * LAYER_PAGE,
                              (end - start) * LAYER_PAGE,
                              transfer->region->start + piece->offset + start * LAYER_PAGE);
    }
    return result < 0 ? fail_because(failure, result, "cannot unpack the snapshot") : 0;
}

int spans_fetch(const struct chunk_store *chunk_store, const struct manifest *manifest,
                const struct region *region, struct failure *failure) {
    size_t first = manifest_seek(manifest, region->part, 0),
           end = manifest_seek(manifest, region->part + 1, 0);
    struct transfer transfer = {(struct chunk_store *)chunk_store, region,
                                manifest_piece(manifest, first)};
    return parallel_run(end - first, objects()->threads, fetch_span, &transfer, failure);
}

/* On a disk, a hole in the layer stands for zeros. */
void spans_list_extents(const struct manifest *manifest, const struct region *region, bool is_lazy,
                        struct buffer *extents) {
    size_t end = manifest_seek(manifest, region->part + 1, 0);
    uint32_t first = region->start / LAYER_PAGE;
    for (size_t index = manifest_seek(manifest, region->part, 0); index < end; index++) {
        const struct piece *piece = manifest_piece(manifest, index);
        for (uint32_t i = 0; i < SPAN_PAGES; i++) {
            struct extent page = {first + piece->offset / LAYER_PAGE + i, 1, EXTENT_DATA};
            if (is_lazy && piece->pages)
                page.kind = EXTENT_LAZY;
            else if (piece->zeros & bit(i))
                page.kind = region->part == PART_MEMORY ? EXTENT_ZERO : EXTENT_DATA;
            else if (!(piece->pages & bit(i)))
                continue;
            extents_add(extents, &page, first);
        }
    }
}
