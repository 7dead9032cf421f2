#include "services/storage/manifest.h"

#include <errno.h>
#include <string.h>

#include "lib/json.h"
#include "services/storage/objects.h"

/* Enough for the largest disk. */
#define MANIFEST_BYTES_MAX (288 * MIB)

size_t manifest_seek(const struct manifest *manifest, enum part part, uint64_t offset) {
    size_t low = 0, high = manifest_count(manifest);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct piece *piece = manifest_piece(manifest, middle);
        if (piece->part < part || (piece->part == part && piece->offset < offset))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int manifest_put(const struct chunk_store *chunk_store, const char *folder, const char *name,
                 const struct manifest *manifest, struct failure *failure) {
    AUTO_BUFFER struct buffer data = {0};
    json_append(&data, manifest->header);
    buffer_append(&data, "", 1);
    buffer_append(&data, manifest->pieces.data, manifest->pieces.size);
    if (data.size > MANIFEST_BYTES_MAX)
        return fail(failure, -EFBIG, "the snapshot has too many pieces");
    return chunk_store_charge(chunk_store, manifest_cost(manifest), failure) ?: objects()->flush(chunk_store_path(chunk_store, CHUNKS_FOLDER, NULL).text, failure)
               ?: chunk_store_put(chunk_store, folder, name, &data, failure);
}

/* Pieces are in order, and a stream's have no gap. `last` is the one before, or NULL. */
static bool is_sound(const struct piece *piece, const struct piece *last) {
    bool begins_part = !last || piece->part > last->part;
    if (piece->part >= PART_COUNT || (last && piece->part < last->part))
        return false;
    if (piece->part != PART_DISK && piece->part != PART_MEMORY)
        return piece->size <= CHUNK_BYTES_MAX &&
               piece->offset == (begins_part ? 0 : last->offset + last->size);
    return piece->offset % SPAN_BYTES == 0 && (begins_part || piece->offset > last->offset) &&
           piece->size == __builtin_popcountl(piece->pages) * (SPAN_BYTES / SPAN_PAGES);
}

int manifest_get(const struct chunk_store *chunk_store, const char *folder, const char *name,
                 struct manifest *manifest, struct failure *failure) {
    AUTO_BUFFER struct buffer data = {0};
    if (chunk_store_get(chunk_store, folder, name, MANIFEST_BYTES_MAX, &data, failure) < 0)
        return failure->error;
    size_t header_size = strnlen(data.data, data.size);
    manifest->header = json_loadb(data.data, header_size, 0, NULL);
    bool is_good = json_is_object(manifest->header) && header_size < data.size;
    if (is_good)
        buffer_append(&manifest->pieces, data.data + header_size + 1, data.size - header_size - 1);
    for (size_t i = 0; i < manifest_count(manifest); i++)
        is_good &=
            is_sound(manifest_piece(manifest, i), i > 0 ? manifest_piece(manifest, i - 1) : NULL);
    return is_good ? 0
                   : fail(failure, -EBADMSG, "%s is corrupt: it is no manifest",
                          chunk_store_path(chunk_store, folder, name).text);
}

void manifest_free(struct manifest *manifest) {
    json_decref(manifest->header);
    buffer_free(&manifest->pieces);
    manifest->header = NULL;
}
