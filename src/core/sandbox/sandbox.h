/* A sandbox: one jailed guest with its agent, used once. lifecycle.h has what can be done to it. */
#pragma once

#include "core/sandbox/capture.h"
#include "core/sandbox/image.h"
#include "core/sandbox/settings.h"
#include "lib/bucket.h"
#include "lib/list.h"
#include "lib/loop.h"
#include "mayfly/vmm_protocol.h"

#define SANDBOX_ID_RANDOM_CHARS 26
#define SANDBOX_ID_CAPACITY (HOST_NAME_MAX_CHARS + 1 + SANDBOX_ID_RANDOM_CHARS + 1)
#define STAGE_RESTORE "restore"
#define SANDBOX_STORED "the session is paused, and has gone to the store"

struct control;

/* All that is fixed when a sandbox starts. */
struct shape {
    const struct image *image;
    unsigned vcpus;
    uint64_t memory_bytes, disk_bytes;
    uint64_t processes; /* zero where it is not fixed until a session has the sandbox */

    /* These make no difference to shape_equal. */
    /* Where they are fixed; it is then a one-off. Each is as in a session's settings, and one that
     * it writes has a "working_copy", with "room_bytes" for the changes. */
    json_t *volumes;
    uint64_t written_bytes;     /* of the largest volume that it writes; it is then in no pool */
    struct disk_rate disk_rate; /* to start with */
    bool is_one_off;            /* not worth a base snapshot or a pool */
    struct capture *capture;    /* to go on from, with its volumes; it is then a one-off too */
    const char *resumed_id;     /* if that is a session's own, which keeps its names */
};

enum start_path {
    START_COLD,
    START_RESTORE,
    START_POOL,
};

struct sandbox {
    char id[SANDBOX_ID_CAPACITY];
    unsigned references;
    const struct backend *backend;
    int slot; /* -1 if there was none to be had */
    uint64_t memory_bytes, disk_bytes;
    struct disk_rate disk_rate;
    enum start_path path;
    bool has_run_start_command;
    bool is_clone;     /* of a base snapshot */
    const char *stage; /* how far its start got */
    struct control *control;

    struct link calls; /* to its agent */
    unsigned call_count;
    struct bucket unasked_bytes; /* that its agent has sent in the core's own calls */
    bool takes_no_calls;         /* of callers, from an interruption until it resumes */
    bool is_being_packed;        /* its agent puts off most calls meanwhile */
    uint64_t starved_since;      /* zero unless it waits for memory that the store does not give */
    uint64_t fed_at;             /* when it last did */
    uint64_t paused_since;       /* zero unless it is paused */
    struct capture *lineage;     /* that its next capture may lie on; NULL if that must be whole */

    struct {
        uint64_t runsc_release; /* zero if it is not known */
        uint64_t lent_bytes;
        struct timer loan_timer;
        struct bucket reports;
    } gvisor;

    bool is_dead, hit_quota;
    int death_error; /* if it died of its snapshot: as the store fails, or -ENOEXEC */
    char last_words[256];
    /* Called if it dies by itself, before its calls fail. It must still be destroyed. */
    void (*on_death)(struct sandbox *sandbox);
    /* Called again and again while it has been starved for longer than it should wait. */
    void (*on_outage)(struct sandbox *sandbox);
    void *owner;
};

/* With a new id, and one reference, which its destruction takes. */
struct sandbox *sandbox_new(int slot);
/* A reference keeps only the record, and not the guest. */
struct sandbox *sandbox_ref(struct sandbox *sandbox);
void sandbox_unref(struct sandbox *sandbox);
/* Those that are starting, alive or not yet cleaned up. */
size_t sandboxes_count(void);

bool shape_equal(const struct shape *a, const struct shape *b);
