/* restore: a backup, onto a host that has no state. After a failure, the host is as empty as it
 * was. */
#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/backup/backup.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"
#include "mayfly/state_folder.h"

#define READING "the backup is damaged, or is none"
#define BLOCK_BYTES MIB
#define TEXT_BYTES_MAX 4096
#define OPEN_FOLDERS_MAX 16
/* The daemon does not start without its database, so that gets its name last. */
#define DATABASE_DRAFT "restored.db"
#define EXTRACTION                                                                                 \
    (ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR | \
     ARCHIVE_EXTRACT_ACL | ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT)

struct restoring {
    struct archive *archive;
    struct hasher checksum;
    char *state_dir, *store_dir; /* without links; the second may be NULL */
};

static const struct host_places *owner;

static int read_text_entry(struct restoring *restoring, char text[static TEXT_BYTES_MAX],
                           struct failure *failure) {
    la_ssize_t size = archive_read_data(restoring->archive, text, TEXT_BYTES_MAX - 1);
    text[MAX(size, 0)] = '\0';
    return size < 0 ? fail_backup(restoring->archive, READING, failure) : 0;
}

/* NULL on failure. */
static json_t *read_head(struct restoring *restoring, const struct host_places *places,
                         struct failure *failure) {
    struct archive_entry *entry;
    char text[TEXT_BYTES_MAX] = "";
    if (archive_read_next_header(restoring->archive, &entry) == ARCHIVE_OK &&
        equal(archive_entry_pathname(entry), BACKUP_HEAD) &&
        read_text_entry(restoring, text, failure) == 0) {
        checksum_entry(&restoring->checksum, entry);
        hasher_add(&restoring->checksum, text, strlen(text));
    }
    AUTO_JSON json_t *head = json_loads(text, 0, NULL);
    if (!json_get_integer(head, "format"))
        fail(failure, -EINVAL, "this is not a file that `mayfly backup` has made");
    else if (json_get_integer(head, "format") != BACKUP_FORMAT)
        fail(failure, -ENOTSUP, "the backup is of a later release, %s",
             json_get_string(head, "release") ?: "");
    else if (json_get_bool(head, "has_store") != (places->store_dir != NULL))
        fail(failure, -EINVAL, "the backup's host had its store in %s; set [snapshots] alike",
             places->store_dir ? "S3" : "a folder");
    else if (json_get_bool(head, "has_master_key") != !places->master_key)
        fail(failure, -EINVAL, "the backup's host had %s [snapshots] master_key; set it alike",
             places->master_key ? "no" : "a file of its own as");
    else
        return json_incref(head);
    return NULL;
}

/* NULL if it belongs nowhere. */
static char *place_of(const struct restoring *restoring, const char *name) {
    const char *in_state = after_prefix(name, BACKUP_STATE),
               *in_store = restoring->store_dir ? after_prefix(name, BACKUP_STORE) : NULL;
    if (equal(in_state, DATABASE_FILE))
        in_state = DATABASE_DRAFT;
    return in_state || in_store
               ? format_string("%s/%s", in_state ? restoring->state_dir : restoring->store_dir,
                               in_state ?: in_store)
               : NULL;
}

static int extract(struct restoring *restoring, struct archive *disk, struct archive_entry *entry,
                   struct failure *failure) {
    const char *original = archive_entry_hardlink(entry);
    AUTO_FREE char *path = place_of(restoring, archive_entry_pathname(entry) ?: ""),
                   *target = original ? place_of(restoring, original) : NULL;
    if (!path || (original && !target))
        return fail(failure, -EINVAL, READING ": it has a file that no backup has");
    checksum_entry(&restoring->checksum, entry);
    archive_entry_copy_pathname(entry, path);
    if (target)
        archive_entry_copy_hardlink(entry, target);
    if (archive_write_header(disk, entry) != ARCHIVE_OK)
        return fail_backup(disk, path, failure);
    const void *data;
    size_t size;
    la_int64_t offset;
    int status;
    while ((status = archive_read_data_block(restoring->archive, &data, &size, &offset)) ==
           ARCHIVE_OK) {
        hasher_add(&restoring->checksum, data, size);
        if (size > 0 && archive_write_data_block(disk, data, size, offset) < ARCHIVE_OK)
            return fail_backup(disk, path, failure);
    }
    if (status != ARCHIVE_EOF)
        return fail_backup(restoring->archive, READING, failure);
    return archive_write_finish_entry(disk) ? fail_backup(disk, path, failure) : 0;
}

static int extract_all(struct restoring *restoring, struct failure *failure) {
    AUTO_ARCHIVE struct archive *disk = archive_write_disk_new();
    struct archive_entry *entry;
    char sum[TEXT_BYTES_MAX];
    archive_write_disk_set_options(disk, EXTRACTION);
    for (;;) {
        int status = archive_read_next_header(restoring->archive, &entry);
        if (status == ARCHIVE_EOF)
            return fail(failure, -EINVAL, READING ": it ends early");
        if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY)
            return fail_backup(restoring->archive, READING, failure);
        if (equal(archive_entry_pathname(entry), BACKUP_CHECKSUM))
            break;
        if (extract(restoring, disk, entry, failure) < 0)
            return failure->error;
    }
    if (read_text_entry(restoring, sum, failure) < 0)
        return failure->error;
    if (!equal(sum, format_digest(hasher_end(&restoring->checksum)).text))
        return fail(failure, -EINVAL, READING ": its checksum does not match");
    return archive_write_close(disk) ? fail_backup(disk, "cannot finish the files", failure) : 0;
}

/* A folder comes after all that is in it, so its new owner can change nothing meanwhile. */
static int hand_over(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return lchown(path, owner->uid, owner->gid);
}

static int finish(const struct restoring *restoring, struct failure *failure) {
    static const char *const files[] = {DATABASE_DRAFT, SEALING_KEY_FILE, ADMIN_TOKEN_FILE,
                                        STORE_USER_FILE};
    int result = chdir(restoring->state_dir);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        result = result ?: lchown(files[i], owner->uid, owner->gid);
    if (restoring->store_dir)
        result =
            result ?: nftw(restoring->store_dir, hand_over, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
    sync();
    return result || rename(DATABASE_DRAFT, DATABASE_FILE) < 0 ||
                   chown(".", owner->uid, owner->gid) < 0
               ? fail_errno(failure, "cannot give the files to the daemon's user")
               : 0;
}

/* A file system's own folder does not count. */
static bool is_content(const struct dirent *entry) {
    return !equal(entry->d_name, ".") && !equal(entry->d_name, "..") &&
           !equal(entry->d_name, "lost+found");
}

/* Returns the descriptor that keeps a daemon out of it. */
static int take_folder(const char *path, char **ret_whole, struct failure *failure) {
    if (make_parents(path) < 0 || (mkdir(path, 0700) < 0 && errno != EEXIST))
        return fail_errno(failure, "cannot make %s", path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
        return fail(failure, -EBUSY, "a daemon uses %s; stop it first", path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (is_content(entry))
            return fail(failure, -ENOTEMPTY,
                        "%s is not empty, and a restore replaces nothing; move it aside first",
                        path);
    return fd < 0 || !folder || fchown(fd, 0, 0) < 0 || fchmod(fd, 0700) < 0 ||
                   !(*ret_whole = realpath(path, NULL))
               ? fail_errno(failure, "cannot take over %s", path)
               : take_fd(&fd);
}

static void empty_folder(const char *path) {
    AUTO_CLOSEDIR DIR *folder = path ? opendir(path) : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *whole = format_string("%s/%s", path, entry->d_name);
        if (is_content(entry))
            remove_tree(whole);
    }
}

static int restore(struct restoring *restoring, const struct host_places *places,
                   struct failure *failure) {
    AUTO_FREE char *artifacts = format_string("%s/" ARTIFACTS_DIR, places->state_dir);
    AUTO_CLOSE int state = take_folder(places->state_dir, &restoring->state_dir, failure);
    AUTO_CLOSE int store = state >= 0 && places->store_dir
                               ? take_folder(places->store_dir, &restoring->store_dir, failure)
                               : -1;
    if (state < 0 || (places->store_dir && store < 0))
        return failure->error;
    owner = places;
    int result = mkdir(artifacts, 0755) < 0 ? fail_errno(failure, "cannot make %s", artifacts) : 0;
    umask(077);
    result = result ?: extract_all(restoring, failure) ?: finish(restoring, failure);
    if (result < 0) {
        empty_folder(restoring->store_dir);
        empty_folder(restoring->state_dir);
    }
    sync();
    return result;
}

int restore_host(struct invocation *invocation, struct failure *failure) {
    AUTO_PLACES struct host_places places = {0};
    AUTO_ARCHIVE struct archive *archive = archive_read_new();
    const char *path = invocation->arguments[0];
    if (host_places_find(invocation, &places, failure) < 0)
        return failure->error;
    archive_read_support_format_tar(archive);
    archive_read_support_filter_zstd(archive);
    if (archive_read_open_filename(archive, equal(path, "-") ? NULL : path, BLOCK_BYTES))
        return fail_backup(archive, "cannot read the backup", failure);
    struct restoring restoring = {archive};
    hasher_begin(&restoring.checksum, NULL);
    umask(022);
    AUTO_JSON json_t *head = read_head(&restoring, &places, failure);
    int result = head ? restore(&restoring, &places, failure) : failure->error;
    if (result == 0)
        printf("The host is as it was at %s. Start the daemon.\n",
               json_get_string(head, "created_at") ?: "");
    free(restoring.state_dir);
    free(restoring.store_dir);
    return result;
}
