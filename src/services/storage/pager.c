#include "services/storage/pager.h"

#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/parallel.h"
#include "lib/rpc.h"
#include "mayfly/layer_format.h"
#include "services/storage/spans.h"

/* The first only serves faults, so that none waits behind what is merely fetched ahead. */
#define THREADS 5
#define RETRY_MS 1000
#define REPORT_MS 500
/* A guest that is never quiet is waited for this many times as long. */
#define PATIENCE_FACTOR 15

enum piece_mark {
    PIECE_CLAIMED = 1,
    PIECE_AWAITED = 2,
    PIECE_ARRIVED = 4,
};

struct pager {
    struct paging paging;
    int faults, stop;
    uint64_t address, began;
    size_t first, count; /* of the manifest's pieces */
    atomic_uchar *marks;
    atomic_size_t next, missing;
    atomic_long awaited;
    atomic_uint_least64_t last_progress;
    /* Zero until the first, before which the VMM may not have registered its memory. */
    atomic_uint_least64_t last_fault;
};

/* ENOENT: the guest has given the span back. ESRCH: the VMM has gone. */
static int place_span(const struct pager *pager, uint64_t offset, const uint8_t *span) {
    for (uint64_t done = 0; done < SPAN_BYTES;) {
        struct uffdio_copy copy = {pager->address + offset + done, (uintptr_t)span + done,
                                   SPAN_BYTES - done};
        if (ioctl(pager->faults, UFFDIO_COPY, &copy) == 0 || copy.copy > 0)
            done += copy.copy > 0 ? (uint64_t)copy.copy : SPAN_BYTES;
        else if (errno == EEXIST)
            done += LAYER_PAGE;
        else if (errno == ENOENT || errno == ESRCH)
            break;
        else
            return -errno;
    }
    ioctl(pager->faults, UFFDIO_WAKE, &(struct uffdio_range){pager->address + offset, SPAN_BYTES});
    return 0;
}

/* Outlasts any outage. Returns 1 if the pager stops first. */
static int fetch_span(const struct pager *pager, const struct piece *piece, uint8_t *span,
                      struct failure *failure) {
    int result;
    while ((result = span_assemble(pager->paging.store, piece, pager->paging.base, span,
                                   failure)) == -EHOSTUNREACH) {
        failure->error = 0;
        struct pollfd waits[] = {{pager->paging.vmm, POLLIN}, {pager->stop, POLLIN}};
        if (poll(waits, ARRAY_SIZE(waits), RETRY_MS) > 0)
            return 1;
    }
    return result;
}

static int bring(struct pager *pager, size_t index, uint8_t *span, struct failure *failure) {
    const struct piece *piece = manifest_piece(pager->paging.manifest, pager->first + index);
    if (index >= pager->count ||
        (atomic_fetch_or(&pager->marks[index], PIECE_CLAIMED) & PIECE_CLAIMED))
        return 0;
    int result = piece->pages ? fetch_span(pager, piece, span, failure) : 0;
    if (result != 0)
        return MIN(result, 0);
    result = piece->pages ? place_span(pager, piece->offset, span) : 0;
    if (result < 0)
        return fail_because(failure, result, "cannot fill the guest's memory");
    pager->last_progress = monotonic_now();
    if (atomic_fetch_or(&pager->marks[index], PIECE_ARRIVED) & PIECE_AWAITED)
        pager->awaited--;
    if (--pager->missing == 0)
        eventfd_write(pager->stop, 1);
    return 0;
}

/* Returns the piece that was missed; or a number past them all. */
static size_t read_fault(struct pager *pager) {
    struct uffd_msg message;
    if (read(pager->faults, &message, sizeof message) != sizeof message)
        return pager->count;
    pager->last_fault = monotonic_now();
    uint64_t offset = (message.arg.pagefault.address - pager->address) / SPAN_BYTES * SPAN_BYTES;
    size_t index = manifest_seek(pager->paging.manifest, PART_MEMORY, offset) - pager->first;
    if (index >= pager->count ||
        (atomic_fetch_or(&pager->marks[index], PIECE_AWAITED) & (PIECE_AWAITED | PIECE_ARRIVED)))
        return index;
    if (pager->awaited == 0)
        pager->last_progress = monotonic_now();
    pager->awaited++;
    return index;
}

static uint64_t prefetch_time(const struct pager *pager, size_t thread) {
    uint64_t last = pager->last_fault;
    return thread == 0 || pager->next >= pager->count ? UINT64_MAX
           : last                                     ? MIN(last + pager->paging.quiet,
                                                            pager->began + PATIENCE_FACTOR * pager->paging.quiet)
                                                      : monotonic_now() + SECOND;
}

static int serve(void *userdata, size_t thread, struct failure *failure) {
    struct pager *pager = userdata;
    AUTO_FREE uint8_t *span = allocate(SPAN_BYTES);
    for (int result = 0; result == 0;) {
        struct pollfd waits[] = {
            {pager->faults, POLLIN}, {pager->paging.vmm, POLLIN}, {pager->stop, POLLIN}};
        poll(waits, ARRAY_SIZE(waits), milliseconds_until(prefetch_time(pager, thread)));
        if (waits[1].revents || waits[2].revents)
            return 0;
        if (waits[0].revents & ~POLLIN)
            result = fail(failure, -EPROTO, "the sandbox broke the protocol");
        else if (waits[0].revents)
            result = bring(pager, read_fault(pager), span, failure);
        else if (monotonic_now() >= prefetch_time(pager, thread))
            result = bring(pager, pager->next++, span, failure);
    }
    eventfd_write(pager->stop, 1);
    return failure->error;
}

/* A VMM that dies first is no failure of ours. */
static int borrow_userfaultfd(struct pager *pager) {
    struct pager_greeting greeting;
    AUTO_FDS struct message_fds files = {0};
    poll(&(struct pollfd){pager->paging.vmm, POLLIN}, 1, -1);
    if (message_receive(pager->paging.vmm, &greeting, sizeof greeting, &files) < 0 ||
        files.count != 1)
        return files.were_lost ? -EMFILE : -EPIPE;
    pager->address = greeting.memory_address;
    /* The last daemon may have taken a fault with it. */
    ioctl(files.fds[0], UFFDIO_WAKE,
          &(struct uffdio_range){pager->address,
                                 json_get_integer(pager->paging.manifest->header, "memory_bytes")});
    return take_fd(&files.fds[0]);
}

static void *report(void *userdata) {
    struct pager *pager = userdata;
    struct pollfd waits[] = {{pager->paging.core, POLLIN}, {pager->stop, POLLIN}};
    while (poll(waits, ARRAY_SIZE(waits), REPORT_MS) <= 0) {
        uint64_t last = pager->last_progress;
        rpc_send(pager->paging.core,
                 json_pack("{s:I}", "waiting_since", (json_int_t)(pager->awaited > 0 ? last : 0)),
                 NULL);
    }
    eventfd_write(pager->stop, 1);
    return NULL;
}

int pager_run(const struct paging *paging, struct failure *failure) {
    struct pager pager = {*paging, .began = monotonic_now(),
                          .first = manifest_seek(paging->manifest, PART_MEMORY, 0)};
    pager.last_progress = pager.began;
    pager.last_fault = paging->is_adopted ? pager.began : 0;
    pager.missing = pager.count = manifest_count(paging->manifest) - pager.first;
    AUTO_FREE atomic_uchar *marks = pager.marks = allocate((pager.count + 1) * sizeof *marks);
    AUTO_CLOSE int stop = pager.stop = eventfd(0, EFD_CLOEXEC),
                   faults = pager.faults = borrow_userfaultfd(&pager);
    pthread_t reporter;
    if (faults == -EPIPE || pager.count == 0)
        return pager.count == 0;
    /* The core asks again, as after an outage. */
    if (faults < 0 || stop < 0 || pthread_create(&reporter, NULL, report, &pager) != 0)
        return fail(failure, -EHOSTUNREACH, "cannot start to fill the guest's memory");
    int result = parallel_run(THREADS, THREADS, serve, &pager, failure);
    eventfd_write(stop, 1);
    pthread_join(reporter, NULL);
    return result < 0 ? result : pager.missing == 0;
}
