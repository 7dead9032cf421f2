#include "services/storage/pager.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/parallel.h"
#include "lib/text.h"
#include "services/storage/settings.h"
#include "services/storage/spans.h"
#include "services/storage/stored.h"

/* In the sandbox's folder until all has arrived: FOLDER/NAME of its manifest. */
#define SOURCE_LINK "source"
/* The first only serves faults, so that none waits behind what is merely fetched ahead. */
#define THREADS 5
#define RETRY_MS 1000
#define REVIEW_PERIOD (SECOND / 2)
/* A guest is starved once no page that it waits for has come for this long. */
#define STARVED_AFTER (2 * SECOND)
/* One that is no session's yet loses nothing if its start fails. */
#define START_PATIENCE (10 * SECOND)
/* A guest that is never quiet is waited for this many times as long. */
#define PATIENCE_FACTOR 15

enum piece_mark {
    PIECE_CLAIMED = 1,
    PIECE_AWAITED = 2,
    PIECE_ARRIVED = 4,
};

struct pager {
    struct job job;
    struct stored *stored;
    struct sandbox *sandbox; /* NULL once it is abandoned */
    char id[SANDBOX_ID_CAPACITY];
    int lender, faults, base, stop;
    uint64_t address, began, quiet;
    size_t first, count; /* of the manifest's pieces */
    atomic_uchar *marks;
    atomic_size_t next, missing;
    atomic_long awaited;
    atomic_uint_least64_t last_progress;
    struct timer review, retry;
    char *tenant, *source; /* while its manifest is yet to be read */
    /* Zero until the first, before which the VMM may not have registered its memory. */
    atomic_uint_least64_t last_fault;
    struct failure failure;
};

bool pager_is_possible(void) {
    return access("/dev/userfaultfd", F_OK) == 0;
}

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
    while ((result = span_assemble(&pager->stored->chunk_store, piece, pager->base, span,
                                   failure)) == -EHOSTUNREACH) {
        failure->error = 0;
        struct pollfd waits[] = {{pager->lender, POLLIN}, {pager->stop, POLLIN}};
        if (poll(waits, ARRAY_SIZE(waits), RETRY_MS) > 0)
            return 1;
    }
    return result;
}

static int bring(struct pager *pager, size_t index, uint8_t *span, struct failure *failure) {
    const struct piece *piece = manifest_piece(&pager->stored->manifest, pager->first + index);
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
    size_t index = manifest_seek(&pager->stored->manifest, PART_MEMORY, offset) - pager->first;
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
           : last ? MIN(last + pager->quiet, pager->began + PATIENCE_FACTOR * pager->quiet)
                  : monotonic_now() + SECOND;
}

static int serve(void *userdata, size_t thread, struct failure *failure) {
    struct pager *pager = userdata;
    AUTO_FREE uint8_t *span = allocate(SPAN_BYTES);
    for (int result = 0; result == 0;) {
        struct pollfd waits[] = {
            {pager->faults, POLLIN}, {pager->lender, POLLIN}, {pager->stop, POLLIN}};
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
static int borrow(struct pager *pager, struct failure *failure) {
    const json_t *header = pager->stored->manifest.header;
    const char *base_id = json_get_string(header, "origin");
    pager->base = *base_id ? base_cache_open(base_id, BASE_MEMORY) : -1;
    pager->stop = eventfd(0, EFD_CLOEXEC);
    pager->lender = folder_connect(pager->id, PAGER_SOCKET, SOCK_SEQPACKET);
    if ((*base_id && pager->base < 0) || pager->stop < 0 || pager->lender < 0)
        return fail(failure, -EIO, "cannot reach the guest's memory, or its base");

    struct pager_greeting greeting;
    struct message_fds files = {0};
    poll(&(struct pollfd){pager->lender, POLLIN}, 1, -1);
    if (message_receive(pager->lender, &greeting, sizeof greeting, &files) == 0 &&
        files.count == 1) {
        pager->faults = take_fd(&files.fds[0]);
        pager->address = greeting.memory_address;
        /* The last daemon may have taken a fault with it. */
        ioctl(pager->faults, UFFDIO_WAKE,
              &(struct uffdio_range){pager->address, json_get_integer(header, "memory_bytes")});
    }
    message_fds_close(&files);
    return 0;
}

static void run(struct job *job) {
    struct pager *pager = CONTAINER_OF(job, struct pager, job);
    const struct manifest *manifest = &pager->stored->manifest;
    pager->first = manifest_seek(manifest, PART_MEMORY, 0);
    pager->missing = pager->count = manifest_count(manifest) - pager->first;
    pager->marks = allocate((pager->count + 1) * sizeof *pager->marks);
    if (borrow(pager, &pager->failure) == 0 && pager->faults >= 0 && pager->missing > 0)
        parallel_run(THREADS, THREADS, serve, pager, &pager->failure);
}

static void on_finished(struct job *job) {
    AUTO_FREE struct pager *pager = CONTAINER_OF(job, struct pager, job);
    if (pager->sandbox) {
        pager->sandbox->alias = NULL;
        sandbox_note_starved(pager->sandbox, false);
        if (pager->failure.error) {
            control_fail(pager->sandbox, &pager->failure);
        } else if (pager->missing == 0) {
            unlink(folder_path(pager->id, SOURCE_LINK).text);
            message_send(pager->lender, "", 1, NULL);
        }
    }
    close_fd(&pager->lender);
    close_fd(&pager->faults);
    close_fd(&pager->base);
    close_fd(&pager->stop);
    stored_unref(pager->stored);
    timer_stop(&pager->review);
    timer_stop(&pager->retry);
    free(pager->marks);
    free(pager->tenant);
    free(pager->source);
}

static void review(struct timer *timer) {
    struct pager *pager = CONTAINER_OF(timer, struct pager, review);
    struct sandbox *sandbox = pager->sandbox;
    if (!sandbox)
        return;
    timer_start(timer, REVIEW_PERIOD, review);
    uint64_t last = pager->last_progress, waited = monotonic_now() - last;
    bool is_starved = (pager->awaited > 0 || pager->source) && waited >= STARVED_AFTER;
    struct failure failure;
    fail(&failure, -EHOSTUNREACH, "the store does not give its memory");
    sandbox_note_starved(sandbox, is_starved);
    if (is_starved && !sandbox->owner && waited >= START_PATIENCE)
        control_fail(sandbox, &failure);
    else if (is_starved && sandbox->on_outage &&
             (double)waited >= store_settings()->outage_pause_s * SECOND)
        sandbox->on_outage(sandbox);
}

static struct pager *pager_new(struct sandbox *sandbox) {
    struct pager *pager = NEW(struct pager);
    pager->lender = pager->faults = pager->base = pager->stop = -1;
    pager->last_progress = pager->began = monotonic_now();
    timer_start(&pager->review, REVIEW_PERIOD, review);
    pager->quiet = (uint64_t)(store_settings()->prefetch_after_s * SECOND);
    pager->sandbox = sandbox;
    sandbox->alias = &pager->sandbox;
    memcpy(pager->id, sandbox->id, sizeof pager->id);
    return pager;
}

static void open_source(struct timer *timer);

static void begin(void *userdata, const struct failure *failure) {
    struct pager *pager = userdata;
    if (failure && failure->error == -EHOSTUNREACH && pager->sandbox) {
        timer_start(&pager->retry, RETRY_MS * MILLISECOND, open_source);
        return;
    }
    pager->stored->is_spent = equal(pager->stored->folder, PAUSED_FOLDER);
    if (failure) {
        pager->failure = *failure;
        on_finished(&pager->job);
    } else {
        free(pager->source);
        pager->source = NULL;
        submit_lone_job(&pager->job, run, on_finished);
    }
}

static void open_source(struct timer *timer) {
    struct pager *pager = CONTAINER_OF(timer, struct pager, retry);
    bool is_paused = after_prefix(pager->source, PAUSED_FOLDER "/");
    stored_unref(pager->stored);
    pager->stored = stored_open(pager->tenant, is_paused ? PAUSED_FOLDER : SNAPSHOTS_FOLDER,
                                basename(pager->source), begin, pager);
}

static void do_nothing(struct job *job) {
}

void pager_start(void *stored, struct sandbox *sandbox) {
    struct pager *pager = pager_new(sandbox);
    pager->stored = stored_ref(stored);
    AUTO_FREE char *source = format_string("%s/%s", pager->stored->folder, pager->stored->name);
    if (symlink(source, folder_path(pager->id, SOURCE_LINK).text) < 0)
        fail_errno(&pager->failure, "cannot note the sandbox's snapshot");
    submit_lone_job(&pager->job, pager->failure.error ? do_nothing : run, on_finished);
}

void pager_adopt(const char *tenant, struct sandbox *sandbox) {
    char source[sizeof(struct object_name)] = "";
    if (readlink(folder_path(sandbox->id, SOURCE_LINK).text, source, sizeof source - 1) < 0)
        return;
    struct pager *pager = pager_new(sandbox);
    pager->last_fault = pager->began;
    pager->tenant = copy_string(tenant);
    pager->source = copy_string(source);
    open_source(&pager->retry);
}
