#include "cli/builder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/exec_stream.h"
#include "cli/outcome.h"
#include "cli/transfer.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define BUILD_TIMEOUT_S 3600

int builder_open(struct builder *builder, json_t *wanted, struct failure *failure) {
    json_object_update_new(wanted, json_pack("{s:s, s:s, s:i}", "user", "root", "cwd", "/",
                                             "timeout_s", BUILD_TIMEOUT_S));
    const struct api_call create = {"POST", "/v1/sessions", .json = wanted,
                                    .negotiable = " timeout_s "};
    if (client_call(builder->client, &create, &builder->session, failure) < 0)
        return failure->error;
    builder->path = session_path_of(json_get_string(builder->session, "id") ?: "");
    return 0;
}

void builder_close(struct builder *builder) {
    if (builder->path)
        client_call(builder->client, &(struct api_call){"DELETE", builder->path}, NULL,
                    &(struct failure){0});
    free(builder->path);
    json_decref(builder->session);
    *builder = (struct builder){builder->client};
}

static void on_event(void *exit, const char *name, const json_t *data) {
    fputs(json_get_string(data, "text") ?: "", stderr);
    if (equal(name, "exit"))
        json_object_update(exit, (json_t *)data);
}

int builder_run(struct builder *builder, const char *title, json_t *given,
                struct failure *failure) {
    AUTO_JSON json_t *exec = given, *exit = json_object();
    json_object_set_new(exec, "timeout_s", json_integer(BUILD_TIMEOUT_S));
    const struct exec_stream stream = {builder->path, exec, " timeout_s ", on_event,
                                       .userdata = exit};
    if (exec_stream_follow(builder->client, &stream, failure) < 0)
        return failure->error;
    int status = exit_status_of(exit);
    return status == 0 && !json_object_get(exit, "terminated")
               ? 0
               : fail(failure, -EBADMSG, "%.300s: it has exited with %d", title, status);
}

int builder_upload(struct builder *builder, const char *source, const char *target, bool unpacks,
                   struct failure *failure) {
    AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(failure, "cannot read %s", source);
    const bool is_folder = S_ISDIR(status.st_mode);
    AUTO_FREE char *file = file_path_of(json_get_string(builder->session, "id"), target),
                   *route = format_string("%s&%s", file,
                                          is_folder || unpacks       ? "extract=true"
                                          : status.st_mode & S_IXUSR ? "mode=755"
                                                                     : "mode=644");
    return is_folder ? transfer_folder_up(builder->client, route, source, (struct entry_filter){0},
                                          &(struct file_transfer){-1}, failure)
                     : transfer_up(builder->client, route, &(struct file_transfer){fd}, failure);
}

int builder_download_root(struct builder *builder, FILE *target, struct failure *failure) {
    AUTO_FREE char *route = file_path_of(json_get_string(builder->session, "id"), "/");
    return transfer_down(builder->client, route, "Accept: application/x-tar",
                         &(struct file_transfer){fileno(target)}, failure);
}

int import_check(struct client *client, const json_t *import, struct failure *failure) {
    AUTO_JSON json_t *trial = json_deep_copy(import);
    json_object_set_new(trial, "dry_run", json_true());
    return client_call(client, &(struct api_call){"POST", "/v1/images", .json = trial}, NULL,
                       failure);
}
