/* backup: a host's state at one moment, while its daemon goes on. That moment is the start of a
 * reading of the database. Until the end, nothing that the database then names can be removed. */
#include <fcntl.h>
#include <glob.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/backup/packing.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/unprivileged.h"
#include "mayfly/importer_protocol.h"
#include "mayfly/state_folder.h"

#define DATABASE_COPY "backup.db"
#define BUSY_TIMEOUT_MS 10000
#define READ_ONLY (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

/* All that is whole and no longer changes. A writer's working copy is neither, so a restored
 * volume is as it was last committed. */
static const char artifacts_sql[] =
    "WITH holders AS (SELECT settings AS holder FROM sessions WHERE ended IS NULL"
    "   UNION ALL SELECT summary FROM snapshots)"
    " SELECT id FROM images WHERE manifest ->> 'digest' IS NOT NULL UNION SELECT id FROM volumes"
    " UNION SELECT holder ->> 'image_id' FROM holders"
    " UNION SELECT value ->> 'id' FROM holders, json_each(holder, '$.volumes')";

struct saving {
    const struct host_places *places;
    struct packing packing;
    sqlite3 *database, *copy;
    json_t *opened; /* descriptors, by their names in the store */
};

/* The daemon's user owns most of these folders, so they are read with no more than its rights. */
static int act_as(uid_t uid, gid_t gid, struct failure *failure) {
    return seteuid(0) < 0 || setegid(gid) < 0 || seteuid(uid) < 0
               ? fail_errno(failure, "cannot change to the user %u", uid)
               : 0;
}

static int fail_database(sqlite3 *database, struct failure *failure) {
    return fail(failure, -EIO, "cannot copy " DATABASE_FILE ": %s", sqlite3_errmsg(database));
}

/* Returns the descriptor that holds the lock. */
static int lock_folder(const char *above, const char *name, struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/%s", above, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX) < 0
               ? fail_errno(failure, "no daemon has run with this config: cannot open %s", path)
               : take_fd(&fd);
}

static int is_trouble(const char *path, int error) {
    return error != ENOENT && error != ENOTDIR;
}

typedef int object_visitor(struct saving *saving, const char *name, int *fd,
                           struct failure *failure);

/* In the store, which is the working folder. */
static int visit_objects(struct saving *saving, const char *pattern, object_visitor *visit,
                         struct failure *failure) {
    glob_t found;
    int status = glob(pattern, GLOB_BRACE | GLOB_NOSORT, is_trouble, &found);
    int result = status && status != GLOB_NOMATCH
                     ? fail_errno(failure, "cannot list %s in the store", pattern)
                     : 0;
    for (size_t i = 0; status == 0 && result == 0 && i < found.gl_pathc; i++) {
        AUTO_FREE char *name = format_string(BACKUP_STORE "%s", found.gl_pathv[i]);
        AUTO_CLOSE int fd = open(found.gl_pathv[i], READ_ONLY);
        result = fd < 0 ? fail_errno(failure, "cannot read %s", name)
                        : visit(saving, name, &fd, failure);
    }
    globfree(&found);
    return result;
}

static int keep_open(struct saving *saving, const char *name, int *fd, struct failure *failure) {
    return json_object_set_new_nocheck(saving->opened, name, json_integer(take_fd(fd)));
}

static int pack_now(struct saving *saving, const char *name, int *fd, struct failure *failure) {
    return pack_file(&saving->packing, name, *fd, failure);
}

/* A snapshot is written after its base and its key. So in this order, none comes without them. */
static int fix_moment(struct saving *saving, struct failure *failure) {
    static const char *const patterns[] = {"tenants/[!_]*/*/{snapshots,paused}/*",
                                           "tenants/_*/*/snapshots/*", "{keys,shredded}/*"};
    const char *store = saving->places->store_dir;
    AUTO_FREE char *path = format_string("%s/" DATABASE_FILE, saving->places->state_dir);
    AUTO_CLOSE int lock = store ? lock_folder(store, DRAFTS_FOLDER, failure) : -1;
    if (store && lock < 0)
        return lock;
    if (sqlite3_open_v2(path, &saving->database, SQLITE_OPEN_READWRITE, NULL) ||
        sqlite3_busy_timeout(saving->database, BUSY_TIMEOUT_MS) ||
        sqlite3_exec(saving->database, "BEGIN; SELECT count(*) FROM tenants", NULL, NULL, NULL))
        return fail_database(saving->database, failure);
    if (store && chdir(store) < 0)
        return fail_errno(failure, "cannot enter %s", store);
    for (size_t i = 0; store && i < ARRAY_SIZE(patterns); i++)
        if (visit_objects(saving, patterns[i], keep_open, failure) < 0)
            return failure->error;
    return 0;
}

static int pack_state_file(struct saving *saving, const char *file, const char *name,
                           struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/%s", saving->places->state_dir, file),
                   *whole = format_string(BACKUP_STATE "%s", name);
    AUTO_CLOSE int fd = open(path, READ_ONLY);
    return fd < 0 ? fail_errno(failure, "cannot read %s", path)
                  : pack_file(&saving->packing, whole, fd, failure);
}

static int note_artifact(void *ids, int count, char **values, char **names) {
    return values[0] && has_only(values[0], "0123456789")
               ? json_array_append_new(ids, json_string(values[0]))
               : 0;
}

/* To the restored host, the sessions that were in memory are those of another boot. */
static int pack_database(struct saving *saving, json_t *artifacts, struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/" DATABASE_COPY, saving->places->state_dir);
    unlink(path);
    sqlite3_backup *copying =
        sqlite3_open(path, &saving->copy)
            ? NULL
            : sqlite3_backup_init(saving->copy, "main", saving->database, "main");
    bool is_copied = copying && sqlite3_backup_step(copying, -1) == SQLITE_DONE;
    sqlite3_backup_finish(copying);
    /* While it is read, the daemon's log of changes can only grow. */
    sqlite3_exec(saving->database, "ROLLBACK", NULL, NULL, NULL);
    int result =
        !is_copied ||
                sqlite3_exec(saving->copy,
                             "PRAGMA journal_mode = OFF; UPDATE sessions SET host_boot = ''"
                             " WHERE ended IS NULL",
                             NULL, NULL, NULL) ||
                sqlite3_exec(saving->copy, artifacts_sql, note_artifact, artifacts, NULL)
            ? fail_database(saving->copy, failure)
            : 0;
    sqlite3_close(saving->copy);
    result = result ?: pack_state_file(saving, DATABASE_COPY, DATABASE_FILE, failure);
    unlink(path);
    return result;
}

static int pack_as_daemon(struct saving *saving, json_t *artifacts, struct failure *failure) {
    static const char *const files[] = {SEALING_KEY_FILE, ADMIN_TOKEN_FILE, STORE_USER_FILE};
    const char *name;
    json_t *fd;
    int result = fix_moment(saving, failure) ?: pack_database(saving, artifacts, failure);
    sqlite3_close(saving->database);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        result = result ?: pack_state_file(saving, files[i], files[i], failure);
    json_object_foreach (saving->opened, name, fd) {
        result = result ?: pack_file(&saving->packing, name, (int)json_integer_value(fd), failure);
        close((int)json_integer_value(fd));
    }
    return result == 0 && saving->places->store_dir
               ? visit_objects(saving, "tenants/*/*/chunks/*", pack_now, failure)
               : result;
}

/* A record may name an artifact that this host has lost. */
static int pack_as_root(struct saving *saving, const json_t *artifacts, int folder,
                        struct failure *failure) {
    if (!saving->places->master_key &&
        pack_state_file(saving, MASTER_KEY_FILE, MASTER_KEY_FILE, failure) < 0)
        return failure->error;
    if (fchdir(folder) < 0)
        return fail_errno(failure, "cannot enter " ARTIFACTS_DIR);
    for (size_t i = 0; i < json_array_size(artifacts); i++) {
        const char *id = json_string_value(json_array_get(artifacts, i));
        AUTO_FREE char *name = format_string(BACKUP_STATE ARTIFACTS_DIR "/%s", id);
        if (access(id, F_OK) == 0 && pack_tree(&saving->packing, name, id, failure) < 0)
            return failure->error;
    }
    return 0;
}

static int save(const struct host_places *places, int output, struct failure *failure) {
    AUTO_CLOSE int artifacts_lock = lock_folder(places->state_dir, ARTIFACTS_DIR, failure);
    AUTO_CLOSE int chunks_lock =
        artifacts_lock >= 0 && places->store_dir ? lock_folder(places->store_dir, "", failure) : -1;
    if (artifacts_lock < 0 || (places->store_dir && chunks_lock < 0))
        return failure->error;
    AUTO_JSON json_t *opened = json_object(), *artifacts = json_array(),
                     *head = json_pack(
                         "{s:i, s:s, s:s, s:b, s:b}", "format", BACKUP_FORMAT, "release",
                         MAYFLY_VERSION, "created_at", format_time(wall_now()).text, "has_store",
                         places->store_dir != NULL, "has_master_key", !places->master_key);
    AUTO_FREE char *text = json_to_string(head);
    struct saving saving = {places, .opened = opened};
    int result = packing_begin(&saving.packing, output, failure)
                     ?: pack_text(&saving.packing, BACKUP_HEAD, text, failure);
    result = result ?: act_as(places->uid, places->gid, failure);
    result = result ?: pack_as_daemon(&saving, artifacts, failure);
    result = act_as(0, 0, result ? &(struct failure){0} : failure) ?: result;
    result = result ?: pack_as_root(&saving, artifacts, artifacts_lock, failure);
    result = result ?: packing_end(&saving.packing, failure);
    archive_free(saving.packing.archive);
    return result;
}

/* The file appears whole, or an earlier one stays. */
static int save_to_file(const struct host_places *places, const char *path,
                        struct failure *failure) {
    AUTO_CLOSE int here = open(".", O_PATH | O_CLOEXEC);
    AUTO_FREE char *draft = format_string("%s.partial-XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(failure, "cannot write %s", path);
    int result = save(places, fd, failure);
    if (result == 0 && (fsync(fd) < 0 || renameat(here, draft, here, path) < 0 || syncfs(fd) < 0))
        result = fail_errno(failure, "cannot write %s", path);
    if (result < 0)
        unlinkat(here, draft, 0);
    else
        printf("%s has %s. It holds the host's keys, so keep it as secret as those.\n", path,
               format_size(lseek(fd, 0, SEEK_CUR)).text);
    return result;
}

int back_up_host(struct invocation *invocation, struct failure *failure) {
    AUTO_PLACES struct host_places places = {0};
    const char *path = invocation->arguments[0];
    struct stat status;
    if (host_places_find(invocation, &places, failure) < 0)
        return failure->error;
    if (equal(path, "-") ? isatty(STDOUT_FILENO)
                         : stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(failure, -EINVAL, "name a file for the backup, or - and a pipe");
    umask(077);
    raise_descriptor_limit();
    if ((equal(path, "-") ? save(&places, STDOUT_FILENO, failure)
                          : save_to_file(&places, path, failure)) < 0)
        return failure->error;
    if (!places.store_dir)
        log_warning("snapshots and stored sessions are in S3, and not in the backup");
    if (places.master_key)
        log_warning("the master key is not in the backup; keep a copy of %s", places.master_key);
    return 0;
}
