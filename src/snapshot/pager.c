#include "snapshot/pager.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/message.h"
#include "base/parallel.h"
#include "base/text.h"
#include "isolation/control.h"
#include "isolation/folder.h"
#include "isolation/kvm/origins.h"
#include "snapshot/settings.h"
#include "snapshot/spans.h"
#include "snapshot/stored.h"

/* In the sandbox's folder until all has arrived: FOLDER/NAME of its manifest. */
#define SOURCE_LINK "source"
#define THREADS 4
/* A guest that is never quiet is waited for this many times as long. */
#define PATIENCE_FACTOR 15

struct pager {
    struct job job;
    struct stored *stored;
    struct sandbox *sandbox; /* NULL once it is abandoned */
    char id[SANDBOX_ID_CAPACITY];
    int lender, faults, base, stop;
    uint64_t address, began, quiet;
    size_t first, count; /* of the manifest's pieces */
    atomic_bool *is_claimed;
    atomic_size_t next, missing;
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

static int bring(struct pager *pager, size_t index, uint8_t *span, struct failure *failure) {
    const struct piece *piece = manifest_piece(&pager->stored->manifest, pager->first + index);
    if (index >= pager->count || atomic_exchange(&pager->is_claimed[index], true))
        return 0;
    if (piece->pages && span_assemble(&pager->stored->realm, piece, pager->base, span, failure) < 0)
        return failure->error;
    int result = piece->pages ? place_span(pager, piece->offset, span) : 0;
    if (result < 0)
        return fail_because(failure, result, "cannot fill the guest's memory");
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
    return manifest_seek(&pager->stored->manifest, PART_MEMORY, offset) - pager->first;
}

static uint64_t prefetch_time(const struct pager *pager) {
    uint64_t last = pager->last_fault;
    return pager->next >= pager->count ? UINT64_MAX
           : last ? MIN(last + pager->quiet, pager->began + PATIENCE_FACTOR * pager->quiet)
                  : monotonic_now() + SECOND;
}

static int serve(void *userdata, size_t thread, struct failure *failure) {
    struct pager *pager = userdata;
    AUTO_FREE uint8_t *span = allocate(SPAN_BYTES);
    for (int result = 0; result == 0;) {
        struct pollfd waits[] = {
            {pager->faults, POLLIN}, {pager->lender, POLLIN}, {pager->stop, POLLIN}};
        poll(waits, ARRAY_SIZE(waits), milliseconds_until(prefetch_time(pager)));
        if (waits[1].revents || waits[2].revents)
            return 0;
        if (waits[0].revents & ~POLLIN)
            result = fail(failure, -EPROTO, "the sandbox broke the protocol");
        else if (waits[0].revents)
            result = bring(pager, read_fault(pager), span, failure);
        else if (monotonic_now() >= prefetch_time(pager))
            result = bring(pager, pager->next++, span, failure);
    }
    eventfd_write(pager->stop, 1);
    return failure->error;
}

/* A VMM that dies first is no failure of ours. */
static int borrow(struct pager *pager, struct failure *failure) {
    const json_t *header = pager->stored->manifest.header;
    const char *origin = json_get_string(header, "origin");
    pager->base = *origin ? origin_open(origin, SNAPSHOT_MEMORY) : -1;
    pager->stop = eventfd(0, EFD_CLOEXEC);
    pager->lender = folder_connect(pager->id, PAGER_SOCKET, SOCK_SEQPACKET);
    if ((*origin && pager->base < 0) || pager->stop < 0 || pager->lender < 0)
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
    pager->is_claimed = allocate((pager->count + 1) * sizeof *pager->is_claimed);
    if (borrow(pager, &pager->failure) == 0 && pager->faults >= 0 && pager->missing > 0)
        parallel_run(THREADS, THREADS, serve, pager, &pager->failure);
}

static void on_finished(struct job *job) {
    AUTO_FREE struct pager *pager = CONTAINER_OF(job, struct pager, job);
    if (pager->sandbox) {
        pager->sandbox->alias = NULL;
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
    free(pager->is_claimed);
}

static struct pager *pager_new(struct sandbox *sandbox) {
    struct pager *pager = NEW(struct pager);
    pager->lender = pager->faults = pager->base = pager->stop = -1;
    pager->began = monotonic_now();
    pager->quiet = (uint64_t)(store_settings()->prefetch_after_s * SECOND);
    pager->sandbox = sandbox;
    sandbox->alias = &pager->sandbox;
    memcpy(pager->id, sandbox->id, sizeof pager->id);
    return pager;
}

static void begin(void *userdata, const struct failure *failure) {
    struct pager *pager = userdata;
    if (failure) {
        pager->failure = *failure;
        on_finished(&pager->job);
    } else {
        submit_lone_job(&pager->job, run, on_finished);
    }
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
    bool is_paused = after_prefix(source, PAUSED_FOLDER "/");
    struct pager *pager = pager_new(sandbox);
    pager->last_fault = pager->began;
    pager->stored = stored_open(tenant, is_paused ? PAUSED_FOLDER : SNAPSHOTS_FOLDER,
                                basename(source), begin, pager);
    pager->stored->is_spent = is_paused;
}
