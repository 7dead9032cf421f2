/* The rules that every device shares, shown on the simplest one. */
#include "driver.h"
#include "jailed/vmm/virtio/rng.h"

static struct virtio_device device;

static void start(void) {
    device = (struct virtio_device){0};
    rng_init(&device);
    driver_start(&device);
}

static void assert_refused(void) {
    virtio_process(&device);
    assert_true(driver_sees_failure());
    assert_int_equal(driver_take(0), -1);
    driver_restart(DRIVER_QUEUE_SIZE);
    assert_false(driver_sees_failure());
}

static void a_range_must_lie_whole_in_one_region(void **unused) {
    start();
    assert_ptr_equal(guest_memory_at(&memory, HOLE_START - 8, 8, MEMORY_READ),
                     memory.mapping + HOLE_START - 8);
    assert_ptr_equal(guest_memory_at(&memory, HOLE_END, 8, MEMORY_READ),
                     memory.mapping + HOLE_START);
    assert_null(guest_memory_at(&memory, HOLE_START - 8, 9, MEMORY_READ));
    assert_null(guest_memory_at(&memory, HOLE_END - 1, 2, MEMORY_READ));
    assert_null(guest_memory_at(&memory, HOLE_END + HOLE_START, 1, MEMORY_READ));
    assert_null(guest_memory_at(&memory, UINT64_MAX, 2, MEMORY_READ));
    assert_null(guest_memory_at(&memory, 8, UINT64_MAX - 4, MEMORY_READ));
}

static void requests_are_served_and_capped_as_the_indexes_wrap(void **unused) {
    start();
    for (unsigned i = 0; i < UINT16_MAX + 10; i++) {
        OFFER(0, {DATA, 16, true}, {HOLE_END, 4096, true});
        virtio_process(&device);
        assert_int_equal(driver_take(0), RNG_REQUEST_MAX);
    }
    assert_int_equal(interrupts, UINT16_MAX + 10);
}

static void a_driver_can_ask_for_no_interrupt(void **unused) {
    start();
    driver_ring(0).avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
    OFFER(0, {DATA, 16, true});
    virtio_process(&device);
    assert_int_equal(driver_take(0), 16);
    assert_int_equal(interrupts, 0);
}

/* The driver notifies, and looks for used buffers, only when the event indexes say so. */
static void event_indexes_spare_notices_and_interrupts_but_lose_no_buffer(void **unused) {
    start();
    device.registers.driver_features |= 1 << VIRTIO_RING_F_EVENT_IDX;
    struct vring ring = driver_ring(0);
    unsigned offered = 0, taken = 0, notices = 0, rounds = 0;
    for (; offered < UINT16_MAX + 100; rounds++) {
        bool is_notified = false;
        for (unsigned i = 1 + random_below(DRIVER_QUEUE_SIZE); i > 0; i--, offered++) {
            OFFER(0, {DATA, 16, true});
            if (vring_need_event(vring_avail_event(&ring), offered + 1, offered)) {
                is_notified = true;
                notices++;
            }
            if (is_notified && random_below(4) == 0) {
                virtio_process(&device);
                is_notified = false;
            }
        }
        if (is_notified)
            virtio_process(&device);
        assert_int_equal(interrupts, rounds + 1);
        while (driver_take(0) >= 0)
            taken++;
        assert_int_equal(taken, offered);
        vring_used_event(&ring) = taken;
    }
    assert_in_range(notices, rounds, offered / 2);
}

static void a_bad_chain_stops_the_device_until_its_reset(void **unused) {
    start();
    struct vring ring = driver_ring(0);

    OFFER(0, {HOLE_START - 8, 16, true});
    assert_refused();
    OFFER(0, {DATA, 16, true}, {DATA, 16, false});
    assert_refused();
    OFFER(0, {DATA, 16, true}, {DATA, 16, true});
    ring.desc[0].next = 0;
    assert_refused();
    OFFER(0, {DATA, 16, true}, {DATA, 16, true});
    ring.desc[0].next = DRIVER_QUEUE_SIZE;
    assert_refused();
    OFFER(0, {DATA, 16, true});
    ring.desc[0].flags |= VRING_DESC_F_INDIRECT;
    assert_refused();
    OFFER(0, {DATA, 16, true});
    ring.avail->ring[0] = DRIVER_QUEUE_SIZE;
    assert_refused();
    OFFER(0, {DATA, 16, true});
    ring.avail->idx = DRIVER_QUEUE_SIZE + 1;
    assert_refused();
}

static void a_queue_has_a_sound_size_and_is_frozen_once_active(void **unused) {
    start();
    driver_write(VIRTIO_MMIO_QUEUE_NUM, 0);
    driver_write(VIRTIO_MMIO_QUEUE_DESC_HIGH, 1);
    OFFER(0, {DATA, 16, true});
    virtio_process(&device);
    assert_int_equal(driver_take(0), 16);

    const uint32_t bad_sizes[] = {0, 3, 2 * QUEUE_SIZE_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(bad_sizes); i++) {
        driver_restart(bad_sizes[i]);
        assert_true(driver_sees_failure());
    }
}

static void random_rings_and_registers_do_no_harm(void **unused) {
    start();
    unsigned served = 0, refused = 0;
    for (int round = 0; round < 3000; round++) {
        driver_restart(DRIVER_QUEUE_SIZE);
        OFFER(0, {DATA, 16, true}, {DATA, 99, true}, {HOLE_END, 16, true});
        random_fill(ram(random_below(160)), 1);
        driver_write(4 * random_below(0x50), random_below(16));
        driver_read(random_below(0x1000));
        virtio_process(&device);
        served += driver_take(0) >= 0;
        refused += driver_sees_failure();
    }
    assert_true(served > 100 && refused > 100);
}

static void a_saved_state_is_checked_as_the_guest_is(void **unused) {
    start();
    AUTO_CLOSE int fd = make_file("state", "", 0);
    struct state state;
    for (uint32_t size = DRIVER_QUEUE_SIZE; size <= DRIVER_QUEUE_SIZE + 1; size++) {
        struct virtio_device saved = device;
        state_begin(&state, fd, false);
        saved.registers.queues[0].size = size;
        virtio_state(&saved, &state);
        state.error = 0;
        state_end(&state);

        state_begin(&state, fd, true);
        virtio_state(&device, &state);
        assert_int_equal(state_end(&state), size == DRIVER_QUEUE_SIZE ? 0 : -EBADMSG);
        assert_int_equal(virtio_is_running(&device), size == DRIVER_QUEUE_SIZE);
    }
}

UNIT_TESTS(TEST(a_range_must_lie_whole_in_one_region),
           TEST(requests_are_served_and_capped_as_the_indexes_wrap),
           TEST(a_driver_can_ask_for_no_interrupt),
           TEST(event_indexes_spare_notices_and_interrupts_but_lose_no_buffer),
           TEST(a_bad_chain_stops_the_device_until_its_reset),
           TEST(a_queue_has_a_sound_size_and_is_frozen_once_active),
           TEST(random_rings_and_registers_do_no_harm),
           TEST(a_saved_state_is_checked_as_the_guest_is))
