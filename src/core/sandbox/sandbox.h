/* A sandbox: one jailed guest with its agent, used once. This is all that sessions know of
 * isolation. Callbacks come from the loop, never from within the call that was given them. */
#pragma once

#include "core/sandbox/image.h"
#include "lib/bucket.h"
#include "lib/list.h"
#include "lib/loop.h"
#include "mayfly/vmm_protocol.h"

#define HOST_NAME_MAX_CHARS 24
#define SANDBOX_ID_RANDOM_CHARS 26
#define SANDBOX_ID_CAPACITY (HOST_NAME_MAX_CHARS + 1 + SANDBOX_ID_RANDOM_CHARS + 1)

#define SANDBOX_PUT_AWAY "the session is paused, and has gone to the store"

/* Ends with NULL. */
extern const char *const limit_names[];

struct isolation_settings {
    char *host; /* begins every id */
    char *kind; /* kvm, gvisor or auto */
    char *cpu;  /* one of cpu_template_names */
    char *cgroup, *kernel, *runsc, *images_dir, *state_dir;
    uint64_t first_uid;
    uint64_t unenforced; /* a bit for each of limit_names that the host may lack */
    uint64_t start_timeout_s, answer_timeout_s;
    bool base_snapshots;
};

/* All that is fixed when a sandbox starts. */
struct shape {
    const struct image *image;
    unsigned vcpus;
    uint64_t memory_bytes, disk_bytes;
    uint64_t processes; /* zero where it is not fixed until a session has the sandbox */
    /* These make no difference to shape_equal. */
    json_t *volumes; /* each with its "id" and "path", where they are fixed; it is then a one-off */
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
    int slot; /* -1 if there was none to be had */
    enum start_path path;
    bool is_clone;     /* of a base snapshot */
    const char *stage; /* how far its start got */
    struct link calls; /* to its agent */
    unsigned call_count;
    struct bucket unasked_bytes; /* that its agent has sent in the core's own calls */
    const struct backend *backend;
    struct control *control;
    struct disk_rate disk_rate;

    bool takes_no_calls;     /* of callers, from an interruption until it resumes */
    bool is_being_packed;    /* its agent puts off most calls meanwhile */
    uint64_t starved_since;  /* zero unless it waits for memory that the store does not give */
    uint64_t fed_at;         /* when it last did */
    uint64_t still_since;    /* zero unless it is paused */
    struct capture *lineage; /* the layers that its next may lie on; NULL if that must be whole */
    struct sandbox **alias;  /* cleared when it is abandoned */

    struct {
        uint64_t runsc_release, memory_bytes; /* zero if they are not known */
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

/* Even a sandbox that failed to start is the callee's to destroy. */
typedef void sandbox_callback(void *userdata, struct sandbox *sandbox,
                              const struct failure *failure);

typedef void control_callback(void *userdata, const struct failure *failure);

/* First as root, which starts the launcher; then as the core's user, in the state folder. */
int isolation_open(const struct isolation_settings *settings, struct failure *failure);
int isolation_start(struct failure *failure);
const struct isolation_settings *isolation_settings(void);
const char *isolation_name(void);
const char *isolation_reason(void);
/* The ways in which the back ends differ to a session. */
bool isolation_fixes_process_limit(void);
bool isolation_fixes_volumes(void);
bool isolation_needs_trees(void);
/* Whether the images are in the form that the settings' isolation takes. */
int isolation_check_images(const struct isolation_settings *settings, struct failure *failure);

/* Takes over a sandbox that outlived the last daemon, or returns NULL if it is gone. */
struct sandbox *sandbox_adopt(const char *id, int slot, const char *isolation);
/* After the adoptions: destroys every other sandbox that was found. */
void sandboxes_sweep(void);
/* Those that are starting, alive or not yet cleaned up. */
size_t sandboxes_count(void);
/* How long the oldest clean-up that is still going on has taken. */
uint64_t sandboxes_cleanup_lag(void);

/* Any more wait, in the order in which they came. */
unsigned sandbox_starts_at_once(void);
/* Gives a running sandbox that has been made unique. */
void sandbox_start(const struct shape *shape, sandbox_callback *callback, void *userdata);
/* Runs a shell command that the caller chose, and then readies the image's interpreters. It waits
 * for each, whatever its exit code. */
void sandbox_warm_up(struct sandbox *sandbox, const struct image *image, const char *command,
                     sandbox_callback *callback, void *userdata);
/* Frees what is kept in order to start an image that has been removed. */
void isolation_forget_image(const struct image *image);

/* Before it has a session. Calls back at once if that is its rate already. */
void sandbox_limit_disk(struct sandbox *sandbox, const struct disk_rate *rate,
                        sandbox_callback *callback, void *userdata);

/* Likewise. Adds to each volume the "bytes" that the agent needs in order to mount it. */
void sandbox_attach_volumes(struct sandbox *sandbox, json_t *volumes, sandbox_callback *callback,
                            void *userdata);

/* These two may be repeated, one at a time. `sealed` is NULL, or the capture that was just made, if
 * later ones are to build on it. Pausing fails with -ENOSYS on a host that cannot. */
void sandbox_pause(struct sandbox *sandbox, control_callback *callback, void *userdata);
void sandbox_resume(struct sandbox *sandbox, struct capture *sealed, control_callback *callback,
                    void *userdata);
/* While it is starved, no call to it times out. */
void sandbox_note_starved(struct sandbox *sandbox, bool is_starved);
/* Not one that was started under the other isolation, or on gVisor by release 0.1.0. */
bool sandbox_can_capture(const struct sandbox *sandbox);
bool sandbox_gateway_is_frozen(const struct sandbox *sandbox);
/* For its last report, when the sandbox is about to be destroyed. */
void sandbox_thaw_gateway(struct sandbox *sandbox);

/* Fails its calls and takes no more, so that it can be measured before it is destroyed. */
void sandbox_abandon(struct sandbox *sandbox);

enum destroy_flags {
    DESTROY_KEEP_CONSOLE = 1,
    /* Calls back once every process is gone, not as soon as none can run. */
    DESTROY_AND_WAIT = 2,
};

/* Fails its calls, kills it, and cleans up in the background. `callback` may be NULL. */
void sandbox_destroy(struct sandbox *sandbox, enum destroy_flags flags,
                     void (*callback)(void *userdata), void *userdata);

bool shape_equal(const struct shape *a, const struct shape *b);
