#include "core/sandbox/kvm/layers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "services/storage/collector.h"
#include "services/storage/credentials.h"
#include "services/storage/objects.h"
#include "services/storage/s3.h"
#include "services/storage/spans.h"
#include "services/storage/startup.h"
#include "services/storage/streams.h"
#include "support.h"

static struct failure failure;

static void start_store(void) {
    if (objects())
        return;
    assert_int_equal((startup_use_own_key(&failure) ?: startup_open_store(&failure)), 0);
}

static void every_flipped_bit_and_every_cut_is_refused(void **unused) {
    struct store_key key = store_key_of(&(struct digest){{1}}),
                     other = store_key_of(&(struct digest){{2}});
    AUTO_BUFFER struct buffer sealed = {0}, data = {0};
    envelope_seal(&key, "name", "some data", 9, &sealed);
    const size_t size = sealed.size;

    for (size_t bit = 0; bit < 8 * size; bit++) {
        sealed.data[bit / 8] ^= (char)(1 << bit % 8);
        assert_int_equal(envelope_open(&key, "name", &sealed, 9, &data, &failure), -EBADMSG);
        assert_contains(failure.text, "name is corrupt");
        sealed.data[bit / 8] ^= (char)(1 << bit % 8);
    }
    for (sealed.size = 0; sealed.size < size; sealed.size++) {
        assert_int_equal(envelope_open(&key, "name", &sealed, 9, &data, &failure), -EBADMSG);
        assert_contains(failure.text, "truncated");
    }
    assert_int_equal(envelope_open(&other, "name", &sealed, 9, &data, &failure), -ENOKEY);
    assert_int_equal(envelope_open(&key, "other", &sealed, 9, &data, &failure), -EBADMSG);
    assert_int_equal(envelope_open(&key, "name", &sealed, 8, &data, &failure), -EBADMSG);
    assert_int_equal(data.size, 0);
    assert_int_equal(envelope_open(&key, "name", &sealed, 9, &data, &failure), 0);
    assert_memory_equal(data.data, "some data", data.size);
}

/* Its hexadecimal is fixed, so that no change to the format passes unnoticed. */
static void an_object_of_format_1_opens(void **unused) {
    static const char hex[] = "4d4159464c59534e010000005a0000003133323563623333633166653736353682a3"
                              "537ff0dbce7ed697996f31a332847bb37d3b67d68a26fa71ce1efc749206ce6ff9c6"
                              "77d334e8a537b52df5cdd6b8b5ae0e5631fbe21f78a4";
    struct store_key key = store_key_of(&(struct digest){{1}});
    AUTO_BUFFER struct buffer sealed = {0}, data = {0};
    assert_true(parse_hex(hex, buffer_reserve(&sealed, sizeof hex / 2), sizeof hex / 2));
    sealed.size = sizeof hex / 2;
    assert_int_equal(envelope_open(&key, "name", &sealed, 9, &data, &failure), 0);
    assert_memory_equal(data.data, "some data", 9);
}

static void an_insertion_changes_few_chunks(void **unused) {
    static uint8_t data[6 * MIB], back[sizeof data];
    struct chunk_store chunk_store = {0};
    start_store();
    random_fill(data, sizeof data);
    assert_int_equal(chunk_store_open(&chunk_store, "streams", CHUNK_STORE_WRITE, &failure), 0);
    for (size_t skipped = 0; skipped < 200; skipped += 77) {
        AUTO_MANIFEST struct manifest manifest = {0};
        AUTO_CLOSE int from = make_file("from", data + skipped, sizeof data - skipped),
                       to = make_file("to", "", 0);
        chunk_store.added_bytes = 0;
        assert_int_equal(stream_store(&chunk_store, &manifest, PART_ARCHIVE, from, &failure), 0);
        assert_true(skipped ? chunk_store.added_bytes < 3 * CHUNK_BYTES_MAX
                            : chunk_store.added_bytes > sizeof data);
        assert_int_equal(stream_fetch(&chunk_store, &manifest, PART_ARCHIVE, to, &failure), 0);
        assert_int_equal(read_all_at(to, back, sizeof data - skipped, 0), 0);
        assert_memory_equal(back, data + skipped, sizeof data - skipped);
    }
    chunk_store_close(&chunk_store);
}

static void spans_keep_only_what_differs_from_the_base(void **unused) {
    static uint8_t base[4 * SPAN_BYTES], own[sizeof base], wanted[sizeof base], span[SPAN_BYTES];
    AUTO_BUFFER struct buffer extents = {0};
    uint64_t differing = 0, stored = 0;
    random_fill(base, sizeof base / 2);
    memcpy(wanted, base, sizeof base);
    for (uint32_t page = 0; page < sizeof base / LAYER_PAGE; page++) {
        uint64_t kind = random_below(5), offset = page * LAYER_PAGE;
        if (kind == 0)
            continue;
        if (kind == 1)
            random_fill(own + offset, LAYER_PAGE);
        if (kind == 2)
            memcpy(own + offset, base + offset, LAYER_PAGE);
        differing += kind == 1;
        memcpy(wanted + offset, own + offset, LAYER_PAGE);
        extents_add(&extents, &(struct extent){page, 1, kind == 3 ? EXTENT_ZERO : EXTENT_DATA}, 0);
    }
    AUTO_CLOSE int layer = make_file("own", own, sizeof own),
                   below = make_file("base", base, sizeof base);
    AUTO_MANIFEST struct manifest manifest = {0};
    struct chunk_store chunk_store = {0};
    start_store();
    assert_int_equal(chunk_store_open(&chunk_store, "spans", CHUNK_STORE_WRITE, &failure), 0);
    assert_int_equal(spans_store(&chunk_store, &manifest,
                                 &(struct region){PART_MEMORY, layer, 0, sizeof own, below},
                                 &extents, &failure),
                     0);

    assert_int_equal(manifest_count(&manifest), 4);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(
            span_assemble(&chunk_store, manifest_piece(&manifest, i), below, span, &failure), 0);
        assert_memory_equal(span, wanted + i * SPAN_BYTES, SPAN_BYTES);
        stored += manifest_piece(&manifest, i)->size;
    }
    assert_int_equal(stored, differing * LAYER_PAGE);
    chunk_store_close(&chunk_store);
}

/* It enters, puts a chunk, puts a manifest, and later deletes that. */
struct writer {
    struct chunk_store chunk_store;
    struct piece piece;
    unsigned step;
    char name[8];
};

static void write_on(struct writer *writer) {
    const char content = (char)random_below(3);
    if (writer->step == 0) {
        writer->chunk_store = (struct chunk_store){0};
        assert_int_equal(
            chunk_store_open(&writer->chunk_store, "race", CHUNK_STORE_WRITE, &failure), 0);
    } else if (writer->step == 1) {
        writer->piece = (struct piece){.size = 1};
        assert_int_equal(
            chunk_put(&writer->chunk_store, &content, 1, &writer->piece.chunk, &failure), 0);
    } else if (writer->step == 2) {
        AUTO_MANIFEST struct manifest manifest = {
            json_pack("{s:I}", "expires_us", (json_int_t)INT64_MAX)};
        buffer_append(&manifest.pieces, &writer->piece, sizeof writer->piece);
        assert_int_equal(
            manifest_put(&writer->chunk_store, SNAPSHOTS_FOLDER, writer->name, &manifest, &failure),
            0);
        chunk_store_close(&writer->chunk_store);
    } else {
        AUTO_BUFFER struct buffer data = {0};
        assert_int_equal(chunk_get(&writer->chunk_store, &writer->piece.chunk, 1, &data, &failure),
                         0);
        assert_int_equal(
            objects()->remove(
                chunk_store_path(&writer->chunk_store, SNAPSHOTS_FOLDER, writer->name).text,
                &failure),
            0);
    }
    writer->step = (writer->step + 1) % 4;
}

static void no_order_of_writers_and_collectors_loses_a_chunk(void **unused) {
    static struct writer writers[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}};
    struct sweep sweeps[2] = {0};
    unsigned waits = 0;
    start_store();
    for (int round = 0; round < 600; round++) {
        size_t who = random_below(ARRAY_SIZE(writers) + ARRAY_SIZE(sweeps));
        if (who < ARRAY_SIZE(sweeps)) {
            assert_int_equal(sweep_run(&sweeps[who], "race", &failure), 0);
            waits += *sweeps[who].announcement.text != '\0';
        } else {
            write_on(&writers[who - ARRAY_SIZE(sweeps)]);
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
        while (writers[i].step != 0)
            write_on(&writers[i]);
    for (size_t i = 0; i < 2 * ARRAY_SIZE(sweeps); i++)
        assert_int_equal(sweep_run(&sweeps[i % 2], "race", &failure), 0);
    assert_true(waits > 10);
    assert_int_equal(sweeps[1].bytes, 0);
    sweep_free(&sweeps[0]);
    sweep_free(&sweeps[1]);
}

static void a_round_that_gives_up_waiting_still_reports_the_snapshots(void **unused) {
    struct writer kept = {.name = "kept"}, gone = {.name = "gone"}, stuck = {.name = "stuck"};
    struct sweep sweep = {0};
    start_store();
    for (int step = 0; step < 4; step++)
        write_on(&gone);
    write_on(&stuck);
    assert_int_equal(sweep_run(&sweep, "race", &failure), 0);
    assert_true(*sweep.announcement.text);
    while (kept.step < 3)
        write_on(&kept);

    sweep.announced = 1;
    assert_int_equal(sweep_run(&sweep, "race", &failure), 0);

    assert_false(*sweep.announcement.text);
    assert_non_null(json_object_get(sweep.snapshots, "kept"));
    chunk_store_close(&stuck.chunk_store);
    sweep_free(&sweep);
}

static void add_name(void *text, const char *name, uint64_t size) {
    buffer_printf(text, "%s=%lu ", name, size);
}

static void a_listing_is_read_only_if_it_is_whole(void **unused) {
    static const char xml[] =
        "<ListBucketResult><IsTruncated>true</IsTruncated><KeyCount>4</KeyCount>"
        "<Contents><Key>p/a</Key><Size>1</Size></Contents><Contents><Key>p/deep/b</Key><Size>2</"
        "Size></Contents>"
        "<Contents><Key>p/c</Key><ETag>&quot;x&quot;</ETag><Size>30</Size></Contents>"
        "<Contents><Key>p/d+e</Key><Size>4</Size></Contents></ListBucketResult>";
    for (int size = 0; size < (int)sizeof xml; size++) {
        AUTO_FREE char *part = format_string("%.*s", size, xml), *last = NULL;
        AUTO_BUFFER struct buffer names = {0};
        assert_int_equal(s3_read_listing(part, "p/", add_name, &names, &last), !xml[size]);
        if (!xml[size]) {
            assert_string_equal(names.data, "a=1 c=30 ");
            assert_string_equal(last, "p/c");
        }
    }
}

static void credentials_are_read_as_people_save_them(void **unused) {
    static const char text[] =
        "\xef\xbb\xbf[default]\r\n  AWS_Access_Key_Id=\"id\"\r\naws_secret_access_key = "
        "a/b+c=\r\n[other]\r\naws_access_key_id = no\r\n";
    struct credentials credentials;
    AUTO_CLOSE int fd = make_file("credentials", text, strlen(text));
    assert_int_equal(credentials_read_file("credentials", NULL, &credentials, &failure), 0);
    assert_string_equal(credentials.access_key, "id");
    assert_string_equal(credentials.secret_key, "a/b+c=");
    assert_int_equal(s3_check_url("https://s3.test/bucket/a", &failure), 0);
    assert_int_equal(s3_check_url("https://s3.test", &failure), -EINVAL);
    assert_contains(failure.text, "BUCKET");
}

UNIT_TESTS(TEST(every_flipped_bit_and_every_cut_is_refused), TEST(an_object_of_format_1_opens),
           TEST(an_insertion_changes_few_chunks), TEST(spans_keep_only_what_differs_from_the_base),
           TEST(no_order_of_writers_and_collectors_loses_a_chunk),
           TEST(a_round_that_gives_up_waiting_still_reports_the_snapshots),
           TEST(a_listing_is_read_only_if_it_is_whole),
           TEST(credentials_are_read_as_people_save_them))
