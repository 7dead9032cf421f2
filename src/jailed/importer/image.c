#include "jailed/importer/image.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>

#include "jailed/importer/oci_config.h"
#include "jailed/importer/packed_root.h"
#include "jailed/importer/rootfs.h"
#include "jailed/importer/scan.h"
#include "jailed/importer/trees.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"

#define SCRATCH IMPORTER_WORK_DIR "/scratch"
#define ARCHIVE SCRATCH "/archive"
#define GIVEN SCRATCH "/given"
#define LAYOUT SCRATCH "/layout:image"
#define TRUST "/tmp/trust"
#define LOGIN "/tmp/auth.json"
#define SKOPEO "/usr/bin/skopeo", "--insecure-policy", ("--tmpdir=" SCRATCH)
#define ENV_BYTES_MAX (32 * KIB)

/* umoci reads no zstd. */
static int copy_image(const char *source, bool verifies, struct failure *failure) {
    return RUN_TOOL(
        "skopeo", NULL, failure, SKOPEO, "--override-os=linux", "--override-arch=amd64", "copy",
        "--quiet", "--remove-signatures", "--retry-times=2", "--dest-compress-format=gzip",
        ("--src-cert-dir=" TRUST), ("--src-authfile=" LOGIN),
        verifies ? "--src-tls-verify=true" : "--src-tls-verify=false", source, ("oci:" LAYOUT));
}

/* They go in a file, since anyone on the host can read a program's arguments. */
static int store_login(const json_t *order) {
    const char *credentials = json_get_string(order, "credentials"),
               *roots = json_get_string(order, "roots") ?: "";
    AUTO_JSON json_t *hosts = json_object(), *login = json_pack("{s:O}", "auths", hosts);
    if (credentials) {
        AUTO_BUFFER struct buffer encoded = {0};
        append_base64(&encoded, credentials, strlen(credentials));
        json_object_set_new(hosts, json_get_string(order, "registry"),
                            json_pack("{s:s}", "auth", encoded.data));
    }
    return json_dump_file(login, LOGIN, 0) < 0 || mkdir(TRUST, 0700) < 0 ? -errno
           : *roots ? replace_file(TRUST "/ca.crt", roots, strlen(roots), 0600)
                    : 0;
}

static int fetch(const json_t *order, int *input, struct failure *failure) {
    const char *form = json_get_string(order, "form"), *tag = json_get_string(order, "tag") ?: "";
    int result = store_login(order);
    if (result < 0)
        return fail_because(failure, result, "cannot prepare skopeo");
    if (equal(form, "registry"))
        return copy_image(json_get_string(order, "source"), !json_get_bool(order, "insecure"),
                          failure);
    if (equal(form, "layout")) {
        /* skopeo would look for the folder by its path on the host. */
        AUTO_FREE char *folder = format_string("/proc/1/fd/%d/.", *input),
                       *source = format_string("oci:" GIVEN ":%s", tag);
        result = RUN_TOOL("coreutils", NULL, failure, "/usr/bin/cp", "-r", folder, (GIVEN));
        /* It leads to the host's files. */
        close_fd(input);
        return result ?: copy_image(source, true, failure);
    }

    if (save_input(NULL, *input, ARCHIVE, json_get_integer(order, "bytes_max"), failure) < 0)
        return failure->error;
    struct failure second;
    AUTO_FREE char *as_oci = format_string("oci-archive:" ARCHIVE ":%s", tag);
    AUTO_FREE char *as_docker =
        format_string("docker-archive:" ARCHIVE "%s%s", *tag ? ":" : "", tag);
    return copy_image(as_oci, true, failure) == 0 || copy_image(as_docker, true, &second) == 0
               ? 0
               : failure->error;
}

static int read_config(json_t *answer, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    if (RUN_TOOL("skopeo", &text, failure, SKOPEO, "inspect", "--config", ("oci:" LAYOUT)) < 0)
        return failure->error;
    return adopt_oci_config(text.data, answer, failure);
}

/* What was fetched is unpacked with no way out. */
static int unpack_oci(const json_t *order, int input, json_t *answer, struct failure *failure) {
    if (mkdir(SCRATCH, 0700) < 0)
        return fail_errno(failure, "cannot make a folder");
    if (fetch(order, &input, failure) < 0)
        return failure->error;
    close_fd(&input);
    unlink(ARCHIVE);
    unlink(LOGIN);
    kill(-1, SIGKILL);
    if (unshare(CLONE_NEWNET) < 0)
        return fail_errno(failure, "cannot leave the network");
    int result = read_config(answer, failure)
                     ?: RUN_TOOL("umoci", NULL, failure, "/usr/bin/umoci", "raw", "unpack",
                                 "--image", (LAYOUT), ROOT);
    remove_tree(SCRATCH);
    return result;
}

static int add_digest(const char *file, json_t *answer, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    return RUN_TOOL("coreutils", &text, failure, "/usr/bin/sha256sum", file)
               ?: json_object_set_new(answer, "digest", json_sprintf("sha256:%.64s", text.data));
}

/* What the order sets lies over what the image has. */
int import_image(const json_t *order, int input, json_t *answer, struct failure *failure) {
    json_object_update_new(
        answer, json_pack("{s:s, s:s, s:{}}", "user", "root", "cwd", "/workspace", "env"));
    const char *config = json_get_string(order, "config");
    if (config && adopt_oci_config(config, answer, failure) < 0)
        return failure->error;
    if ((equal(json_get_string(order, "form"), "root")
             ? unpack_tar(NULL, input, false, json_get_integer(order, "bytes_max"), failure)
             : unpack_oci(order, input, answer, failure)) < 0)
        return failure->error;
    json_object_update_recursive(answer, json_object_get(order, "settings"));
    if (json_dumpb(answer, NULL, 0, JSON_COMPACT) > ENV_BYTES_MAX)
        return fail(failure, -EFBIG, "its environment is over 32 KiB");
    if (rootfs_prepare(json_get_string(answer, "user"), json_get_string(answer, "cwd"), failure) <
        0)
        return failure->error;

    json_t *findings = json_array();
    json_object_set_new(answer, "findings", findings);
    scan_environment(json_object_get(answer, "env"), findings);
    if (scan_tree(ROOT, findings) < 0)
        return fail_errno(failure, "cannot scan it");
    const char *file;
    int64_t bytes = pack_root(json_get_bool(order, "wants_tree"), &file, failure);
    json_object_set_new(answer, "bytes", json_integer(bytes));
    return bytes < 0 ? failure->error : add_digest(file, answer, failure);
}
