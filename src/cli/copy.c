/* cp. */
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/ids.h"
#include "cli/table.h"
#include "cli/transfer.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define STANDARD_STREAM "-"

struct place {
    char *session; /* NULL for this machine */
    const char *path;
};

struct copying {
    struct invocation *invocation;
    struct place from, to;
    char *target; /* `to`, or the source's name within it */
    struct file_transfer transfer;
};

/* A colon before any slash ends a session's id. */
static int find_place(struct invocation *invocation, const char *text, struct place *ret_place,
                      struct failure *failure) {
    size_t size = strcspn(text, ":/");
    *ret_place = (struct place){NULL, text};
    if (size == 0 || text[size] != ':')
        return 0;
    AUTO_FREE char *given = format_string("%.*s", (int)size, text);
    *ret_place =
        (struct place){session_id_complete(&invocation->client, given, failure), text + size + 1};
    return ret_place->session ? 0 : failure->error;
}

/* As in .gitignore: a pattern with a slash before its end is a path from the top, any other is a
 * name at any depth, and a final slash means folders alone. */
static bool matches(const char *pattern, const char *path, mode_t type) {
    size_t size = strlen(pattern);
    bool is_of_folders = size > 0 && pattern[size - 1] == '/';
    AUTO_FREE char *plain = format_string("%.*s", (int)(size - is_of_folders), pattern);
    const char *wanted = after_prefix(plain, "./") ?: after_prefix(plain, "/") ?: plain;
    AUTO_FREE char *below = format_string("%s/*", wanted);
    for (const char *part = path; part;) {
        if (fnmatch(is_of_folders && !S_ISDIR(type) ? below : wanted, part,
                    FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
        part = !strchr(plain, '/') && strchr(part, '/') ? strchr(part, '/') + 1 : NULL;
    }
    return false;
}

static bool is_excluded(void *patterns, const char *path, mode_t type) {
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (matches(json_string_value(json_array_get(patterns, i)), path, type))
            return true;
    return false;
}

static struct entry_filter exclusions_of(const struct copying *copying) {
    return (struct entry_filter){is_excluded,
                                 json_object_get(copying->invocation->options, "exclude")};
}

static char *route_for(const struct invocation *invocation, const char *session, const char *path,
                       const char *more) {
    AUTO_FREE char *start = file_path_of(session, path);
    AUTO_BUFFER struct buffer route = {0};
    buffer_printf(&route, "%s%s", start, more);
    options_to_query(invocation, "user", &route);
    return copy_string(route.data);
}

/* What cannot be looked at is no folder, and the copy itself will say why. */
static bool is_folder(struct invocation *invocation, const struct place *place) {
    struct stat status;
    struct failure unused;
    if (!place->session)
        return stat(place->path, &status) == 0 && S_ISDIR(status.st_mode);
    AUTO_FREE char *route = route_for(invocation, place->session, place->path, "&limit=1");
    return client_call(&invocation->client, &(struct api_call){"HEAD", route}, NULL, &unused) ==
               0 &&
           equal(client_header(&invocation->client, "Content-Type"), "application/json");
}

/* As with cp, "folder/." means what is in it. */
static char *target_for(const char *source, const char *destination, bool goes_within) {
    AUTO_FREE char *copy = copy_string(source);
    const char *name = basename(copy);
    if (!goes_within || has_only(name, "./"))
        return copy_string(destination);
    bool needs_slash = *destination && destination[strlen(destination) - 1] != '/';
    return format_string("%s%s%s", destination, needs_slash ? "/" : "", name);
}

static int upload_folder(struct copying *copying, struct failure *failure) {
    AUTO_FREE char *route =
        route_for(copying->invocation, copying->to.session, copying->target, "&extract=true");
    return transfer_folder_up(&copying->invocation->client, route, copying->from.path,
                              exclusions_of(copying), &copying->transfer, failure);
}

static int upload(struct copying *copying, struct failure *failure) {
    const char *source = copying->from.path;
    struct stat status;
    AUTO_CLOSE int fd =
        equal(source, STANDARD_STREAM) ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(failure, "cannot read %s", source);
    if (S_ISDIR(status.st_mode))
        return upload_folder(copying, failure);
    bool is_file = S_ISREG(status.st_mode);
    AUTO_FREE char *mode = format_string("&mode=%o", status.st_mode & ACCESSPERMS);
    AUTO_FREE char *route =
        route_for(copying->invocation, copying->to.session, copying->target, is_file ? mode : "");
    copying->transfer.fd = fd;
    copying->transfer.expected = is_file ? status.st_size : 0;
    return transfer_up(&copying->invocation->client, route, &copying->transfer, failure);
}

static mode_t mode_from_reply(const struct client *client) {
    uint64_t mode = DEFFILEMODE;
    mode_t mask = umask(0);
    umask(mask);
    parse_number(client_header(client, "Mayfly-Mode") ?: "", 8, &mode);
    return mode & ACCESSPERMS & ~mask;
}

/* Into a draft beside the target, so that a transfer that breaks changes nothing. */
static int download_whole(struct copying *copying, const char *route, bool of_folder,
                          struct failure *failure) {
    struct client *client = &copying->invocation->client;
    AUTO_FREE char *copy = copy_string(copying->target);
    AUTO_FREE char *draft = format_string(
        "%s/.mayfly-XXXXXX", access(copy, F_OK) == 0 && of_folder ? copy : dirname(copy));
    AUTO_CLOSE int fd = copying->transfer.fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0 || (of_folder && unlink(draft) < 0))
        return fail_errno(failure, "cannot write %s", copying->target);
    int result = transfer_down(client, route, of_folder ? "Accept: application/x-tar" : NULL,
                               &copying->transfer, failure);
    if (of_folder)
        return result
                   ?: lseek(fd, 0, SEEK_SET) < 0
                      ? fail_errno(failure, "cannot read the folder back")
                      : folder_unpack(fd, copying->target, exclusions_of(copying), failure);
    if (result == 0 &&
        (fchmod(fd, mode_from_reply(client)) < 0 || rename(draft, copying->target) < 0))
        result = fail_errno(failure, "cannot write %s", copying->target);
    if (result < 0)
        unlink(draft);
    return result;
}

static int download(struct copying *copying, struct failure *failure) {
    struct client *client = &copying->invocation->client;
    bool of_folder = is_folder(copying->invocation, &copying->from);
    if (!of_folder && client->status == 200)
        parse_number(client_header(client, "Content-Length") ?: "", 10,
                     &copying->transfer.expected);
    AUTO_FREE char *route =
        route_for(copying->invocation, copying->from.session, copying->from.path, "");
    struct stat status;
    bool is_stream = equal(copying->target, STANDARD_STREAM);
    if (!is_stream &&
        (stat(copying->target, &status) < 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return download_whole(copying, route, of_folder, failure);
    if (of_folder && option_of(copying->invocation, "exclude"))
        return fail(failure, -EINVAL, "--exclude needs a folder to copy into, not a stream");
    /* A pipe or a device is written to, never replaced. */
    AUTO_CLOSE int fd = copying->transfer.fd =
        is_stream ? dup(STDOUT_FILENO) : open(copying->target, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno(failure, "cannot write %s", copying->target)
                  : transfer_down(client, route, of_folder ? "Accept: application/x-tar" : NULL,
                                  &copying->transfer, failure);
}

static int copy_one(struct invocation *invocation, const char *source, struct place to,
                    bool goes_within, struct failure *failure) {
    struct copying copying = {invocation, .to = to};
    if (find_place(invocation, source, &copying.from, failure) < 0)
        return failure->error;
    AUTO_FREE char *session = copying.from.session;
    if (!session == !to.session)
        return fail(failure, -EINVAL, "one side must be SESSION:PATH, and the other a path here");
    if (goes_within && equal(source, STANDARD_STREAM))
        return fail(failure, -EINVAL, "standard input has no name; name a file in that folder");
    AUTO_FREE char *target = copying.target = target_for(copying.from.path, to.path, goes_within);
    bool is_watched =
        isatty(STDERR_FILENO) && !option_of(invocation, "quiet") && !equal(target, STANDARD_STREAM);
    copying.transfer.shown_as = is_watched || option_of(invocation, "progress") ? source : NULL;
    int result = (session ? download : upload)(&copying, failure);
    AUTO_JSON json_t *done =
        json_pack("{s:o, s:o, s:I}", "source", json_repaired_string(source), "target",
                  json_repaired_string(target), "bytes", (json_int_t)copying.transfer.moved);
    if (result == 0 && invocation->wants_json && !equal(target, STANDARD_STREAM))
        print_json(done, true);
    return result;
}

static int copy(struct invocation *invocation, struct failure *failure) {
    char **last = invocation->arguments;
    while (last[1])
        last++;
    struct place to;
    if (find_place(invocation, *last, &to, failure) < 0)
        return failure->error;
    AUTO_FREE char *session = to.session;
    size_t size = strlen(to.path);
    bool goes_within =
        (session && (size == 0 || to.path[size - 1] == '/')) || is_folder(invocation, &to);
    if (!goes_within && last - invocation->arguments > 1)
        return fail(failure, -ENOTDIR, "%s must be a folder, to take several", *last);
    for (char **source = invocation->arguments; source < last; source++)
        if (copy_one(invocation, *source, to, goes_within, failure) < 0)
            return failure->error;
    return 0;
}

static const struct flag flags[] = {
    {"user", "NAME", "Whom to act as in the session.", 'u'},
    {"exclude", "PATTERN", "What to leave out of a folder, as in .gitignore; may be repeated."},
    {"progress", NULL, "Show progress, also if standard error is no terminal."},
    {"quiet", NULL, "Show none.", 'q'},
    {"recursive", NULL, "Changes nothing: a folder is always copied whole.", 'r'},
    {0},
};

const struct verb copy_verbs[] = {
    {"cp",
     NULL,
     "SOURCE... DESTINATION",
     "Copy files and folders into a session, or out of it.\n"
     "One side is SESSION:PATH, where a relative path starts from /workspace.\n"
     "- is standard input or output, to which a folder goes as a tar.",
     "mayfly cp data.csv src $id:\nmayfly cp --exclude node_modules --exclude '*.log' $id:app .",
     2,
     ANY_NUMBER,
     copy,
     {flags}},
    {0},
};
