/* What the core loads of a snapshot: an object, a manifest under the right key, S3's listing, and a
 * VMM's capture. */
#include <sys/socket.h>
#include <sys/stat.h>

#include "core/sandbox/kvm/layers.h"
#include "lib/cleanup.h"
#include "lib/envelope.h"
#include "lib/io.h"
#include "lib/json.h"
#include "services/storage/objects.h"
#include "services/storage/s3.h"
#include "services/storage/spans.h"
#include "services/storage/startup.h"
#include "services/storage/streams.h"
#include "support.h"

#define CHUNKS 4

static const struct layer_shape shape = {MIB, 2 * MIB};
static struct failure failure;
static struct chunk_store chunk_store;
/* Of one page, two, and so on. */
static struct digest chunks[CHUNKS];

void fuzz_prepare(void) {
    static char pages[CHUNKS * LAYER_PAGE] = "data";
    json_setup();
    CHECK((startup_use_own_key(&failure) ?: startup_open_store(&failure)) == 0 &&
          chunk_store_open(&chunk_store, "own", CHUNK_STORE_WRITE, &failure) == 0);
    for (size_t i = 0; i < CHUNKS; i++)
        CHECK(chunk_put(&chunk_store, pages, (i + 1) * LAYER_PAGE, &chunks[i], &failure) == 0);
}

static void open_object(struct input object) {
    const struct store_key key = store_key_of(&(struct digest){{1}});
    AUTO_BUFFER struct buffer data = {0}, sealed = {0};
    envelope_open(&key, "name", &(struct buffer){(char *)object.data, object.size}, MIB, &data,
                  &failure);
    buffer_free(&data);
    envelope_seal(&key, "name", object.data, object.size, &sealed);
    CHECK(envelope_open(&key, "name", &sealed, object.size, &data, &failure) == 0);
    CHECK(data.size == object.size && memcmp(data.data ?: "", object.data, data.size) == 0);
}

static void fetch_region(const struct manifest *manifest, const struct region *region) {
    AUTO_BUFFER struct buffer extents = {0};
    struct stat status;
    spans_list_extents(manifest, region, region->part == PART_MEMORY, &extents);
    spans_fetch(&chunk_store, manifest, region, &failure);
    CHECK(fstat(region->fd, &status) == 0);
    CHECK((uint64_t)status.st_size <= region->start + region->size);
}

static void load_manifest(struct input text) {
    AUTO_MANIFEST struct manifest manifest = {0};
    CHECK(chunk_store_put(&chunk_store, SNAPSHOTS_FOLDER, "name",
                          &(struct buffer){(char *)text.data, text.size}, &failure) == 0);
    if (manifest_get(&chunk_store, SNAPSHOTS_FOLDER, "name", &manifest, &failure) < 0)
        return;
    for (size_t i = 0; i < manifest_count(&manifest); i++) {
        struct piece *piece = manifest_piece(&manifest, i);
        uint8_t number = *(uint8_t *)&piece->chunk;
        piece->chunk = number < CHUNKS ? chunks[number] : piece->chunk;
    }
    AUTO_CLOSE int layer = make_file("layer", "", 0), stream = make_file("stream", "", 0);
    struct stat status;
    fetch_region(&manifest, &(struct region){PART_DISK, layer, 0, shape.disk_bytes});
    fetch_region(&manifest,
                 &(struct region){PART_MEMORY, layer, shape.disk_bytes, shape.memory_bytes});
    stream_fetch(&chunk_store, &manifest, PART_ARCHIVE, stream, &failure);
    stream_fetch(&chunk_store, &manifest, PART_STATE, stream, &failure);
    CHECK(fstat(stream, &status) == 0);
    CHECK((uint64_t)status.st_size <= manifest_count(&manifest) * CHUNK_BYTES_MAX);
}

/* Each extent of data is followed by its pages, which the input need not spell out. */
static int make_capture(struct input extents) {
    static const char page[LAYER_PAGE] = "data";
    AUTO_BUFFER struct buffer text = {0};
    while (extents.size > 0) {
        struct extent extent = {0};
        struct input given = take_bytes(&extents, sizeof extent);
        buffer_append(&text, memcpy(&extent, given.data, given.size), given.size);
        for (uint32_t i = 0; extent.kind == EXTENT_DATA && i < extent.count && text.size < MIB; i++)
            buffer_append(&text, page, sizeof page);
    }
    return make_file("capture", text.data, text.size);
}

/* What is accepted must be stored, and load again. */
static void take_capture(struct input given) {
    AUTO_CLOSE int capture = make_capture(given), layer = make_file("layer", "", 0);
    AUTO_BUFFER struct buffer extents = {0};
    AUTO_MANIFEST struct manifest manifest = {json_object()}, loaded = {0};
    const struct region disk = {PART_DISK, layer, 0, shape.disk_bytes, -1},
                        memory = {PART_MEMORY, layer, shape.disk_bytes, shape.memory_bytes, -1};
    if (layer_receive(layer, &shape, capture, UINT64_MAX, &failure) < 0)
        return;
    CHECK(layer_read_extents(layer, &shape, &extents, &failure) == 0);
    CHECK(spans_store(&chunk_store, &manifest, &disk, &extents, &failure) == 0);
    CHECK(spans_store(&chunk_store, &manifest, &memory, &extents, &failure) == 0);
    CHECK(manifest_put(&chunk_store, SNAPSHOTS_FOLDER, "name", &manifest, &failure) == 0);
    CHECK(manifest_get(&chunk_store, SNAPSHOTS_FOLDER, "name", &loaded, &failure) == 0);
    CHECK(spans_fetch(&chunk_store, &loaded, &memory, &failure) == 0);
}

static void visit(void *unused, const char *name, uint64_t size) {
    CHECK(strlen(name) < MIB);
}

static void read_listing(struct input given) {
    AUTO_FREE char *xml = strndup(given.data, given.size), *token = NULL;
    s3_read_listing(xml, "own/", visit, NULL, &token);
}

void fuzz(struct input *input) {
    char kind = (char)take_number(input, 1);
    (kind == 'M'   ? load_manifest
     : kind == 'C' ? take_capture
     : kind == 'L' ? read_listing
                   : open_object)(*input);
}
