/* The limits on what guests send, each just under and just over. */
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/sandbox/folder.h"
#include "driver.h"
#include "jailed/gateway/sniff.h"
#include "jailed/vmm/virtio/rng.h"
#include "lib/egress/http.h"
#include "lib/frame.h"

static void repeat(struct buffer *text, const char *piece, size_t times) {
    while (times-- > 0)
        buffer_append(text, piece, strlen(piece));
}

static int take_frame(enum frame_kind kind, size_t size) {
    AUTO_BUFFER struct buffer text = {0}, data = {0};
    struct frame frame;
    repeat(&data, " ", size);
    frame_append(&text, &(struct frame){kind, .data = data.data, .size = size});
    return frame_take(&text, AGENT_REPLY_MAX, &frame);
}

static bool parses(const char *opening, const char *middle, const char *closing, size_t times) {
    AUTO_BUFFER struct buffer text = {0};
    repeat(&text, "{\"a\":[", 1);
    repeat(&text, opening, times);
    repeat(&text, middle, 1);
    repeat(&text, closing, times);
    repeat(&text, "]}", 1);
    AUTO_JSON json_t *value = frame_json(&(struct frame){.data = text.data, .size = text.size});
    return value != NULL;
}

static void an_agents_frames(void **unused) {
    for (size_t over = 0; over < 2; over++) {
        assert_int_equal(take_frame(FRAME_DATA, 64 * KIB + over), over ? -EBADMSG : 1);
        assert_int_equal(take_frame(FRAME_REPLY, MIB + over), over ? -EBADMSG : 1);
        assert_int_equal(parses("[", "0", "]", 32 - 2 + over), !over);
        assert_int_equal(parses("0,", "0", "", 250000 - 1 + over), !over);
        assert_int_equal(parses("[],", "0", "", 25000 - 2 + over), !over);
    }
}

static int take_head(size_t fields, size_t size) {
    AUTO_BUFFER struct buffer text = {0};
    AUTO_HEAD struct http_head head;
    repeat(&text, "GET / HTTP/1.1", 1);
    repeat(&text, "\r\nA: b", fields);
    repeat(&text, "b", size - text.size - strlen("\r\n\r\n"));
    repeat(&text, "\r\n\r\n", 1);
    return http_head_take(&text, true, &head);
}

static void an_http_head(void **unused) {
    assert_int_equal(take_head(200, 64 * KIB), 1);
    assert_true(take_head(201, 64 * KIB) < 0);
    assert_true(take_head(200, 64 * KIB + 1) < 0);
}

/* It claims to be longer than any limit. */
static int take_hello(size_t size) {
    static char records[64 * KIB] = "\26\3\1\377\377\1\377\377\377";
    char name[HOST_CHARS_MAX + 2];
    return tls_hello_name(records, size, name);
}

static void a_tls_hello(void **unused) {
    assert_int_equal(take_hello(32 * KIB - 1), 0);
    assert_int_equal(take_hello(32 * KIB), -EBADMSG);
}

static bool is_served(unsigned queue_size, unsigned parts, uint32_t bytes) {
    static struct virtio_device device;
    device = (struct virtio_device){0};
    rng_init(&device);
    driver_start(&device);
    assert_int_equal(guest_memory_init(&memory, 16 * MIB, HOLE_START, HOLE_END), 0);
    struct vring ring;
    vring_init(&ring, queue_size, ram(0), GUEST_PAGE);
    driver_restart(queue_size);
    struct virtqueue *queue = &device.registers.queues[0];
    queue->available = (uint8_t *)ring.avail - memory.mapping;
    queue->used = (uint8_t *)ring.used - memory.mapping;
    for (unsigned i = 0; i < parts; i++)
        ring.desc[i] = (struct vring_desc){
            HOLE_END, bytes / parts + (i == 0 ? bytes % parts : 0),
            VRING_DESC_F_WRITE | (i + 1 < parts ? VRING_DESC_F_NEXT : 0), i + 1};
    ring.avail->idx = 1;
    virtio_process(&device);
    assert_int_equal(driver_sees_failure(), ring.used->idx == 0);
    return ring.used->idx == 1 && ring.used->ring[0].len == 256;
}

static void a_queue_and_its_chains(void **unused) {
    assert_true(is_served(256, 64, 128 * MIB));
    assert_false(is_served(512, 64, MIB));
    assert_false(is_served(256, 65, MIB));
    assert_false(is_served(256, 64, 128 * MIB + 1));
}

static void kept_consoles(void **unused) {
    assert_int_equal(mkdir("consoles", 0700), 0);
    for (size_t count = 1; count <= 1001; count++) {
        char name[32];
        snprintf(name, sizeof name, "consoles/%zu", count);
        close(make_file(name, "", 0));
        if (count < 1000)
            continue;
        glob_t kept;
        consoles_forget_old();
        assert_int_equal(glob("consoles/*", 0, NULL, &kept), 0);
        assert_int_equal(kept.gl_pathc, 1000);
        globfree(&kept);
    }
}

UNIT_TESTS(TEST(an_agents_frames), TEST(an_http_head), TEST(a_tls_hello),
           TEST(a_queue_and_its_chains), TEST(kept_consoles))
