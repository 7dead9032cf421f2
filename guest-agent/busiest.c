/* This runs in a child process, which exits after its one answer and frees nothing. */
#include "guest-agent/busiest.h"

#include <fcntl.h>
#include <nettle/sha2.h>

#include "guest-agent/files/channel.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define SAMPLE_US 500000
#define REPORTED_MAX 8
#define HASHED_BYTES_MAX (64 * MIB)
/* In /proc/PID/stat, counted from the field after the name. */
#define USER_TIME_FIELD 11

static int64_t cpu_ticks(const char *pid) {
    char text[1024];
    AUTO_FREE char *path = format_string("/proc/%s/stat", pid);
    read_text(AT_FDCWD, path, text, sizeof text);
    char *field = strrchr(text, ')');
    for (int i = 0; field && i <= USER_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    int64_t user = strtoll(field, &field, 10);
    return user + strtoll(field, NULL, 10);
}

/* For each pid, its ticks since `earlier`, which may be NULL. */
static json_t *sample(const json_t *earlier) {
    json_t *ticks = json_object();
    AUTO_CLOSEDIR DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        const char *pid = entry->d_name;
        if (has_only(pid, "0123456789"))
            json_object_set_new(ticks, pid,
                                json_integer(cpu_ticks(pid) - json_get_integer(earlier, pid)));
    }
    return ticks;
}

static json_t *hash_of_program(int process) {
    static uint8_t piece[AGENT_DATA_MAX];
    struct sha256_ctx context;
    sha256_init(&context);
    AUTO_CLOSE int fd = openat(process, "exe", O_RDONLY | O_CLOEXEC);
    ssize_t size = 1;
    for (uint64_t total = 0;
         total <= HASHED_BYTES_MAX && (size = read(fd, piece, sizeof piece)) > 0; total += size)
        sha256_update(&context, size, piece);

    char text[2 * SHA256_DIGEST_SIZE + 1];
    sha256_digest(&context, SHA256_DIGEST_SIZE, piece);
    format_hex(text, piece, SHA256_DIGEST_SIZE);
    return size == 0 ? json_string(text) : NULL;
}

static json_t *describe(const char *pid, bool with_hash) {
    char name[32], program[1024] = "", line[1024] = "";
    AUTO_FREE char *path = format_string("/proc/%s", pid);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    read_text(process, "comm", name, sizeof name);
    read_text(process, "cmdline", line, sizeof line - 1);
    ssize_t size = readlinkat(process, "exe", program, sizeof program);

    json_t *arguments = json_array();
    for (const char *word = line; *word; word += strlen(word) + 1)
        json_array_append_new(arguments, json_repaired_string(word));
    return json_pack("{s:o, s:o, s:o, s:o*}", "name", json_repaired(name, strcspn(name, "\n")),
                     "program", json_repaired(program, MAX(size, 0)), "arguments", arguments,
                     "sha256", with_hash ? hash_of_program(process) : NULL);
}

static int report(const json_t *request, struct failure *failure) {
    json_t *earlier = sample(NULL), *items = json_array(), *value;
    usleep(SAMPLE_US);
    json_t *ticks = sample(earlier);
    for (int64_t first = 0; json_array_size(items) < REPORTED_MAX;) {
        const char *pid, *busiest = "";
        json_object_foreach (ticks, pid, value)
            if (json_integer_value(value) > json_get_integer(ticks, busiest))
                busiest = pid;
        /* One that merely ticks over beside the busiest is not what keeps the CPU full. */
        first = first ?: json_get_integer(ticks, busiest);
        if (json_get_integer(ticks, busiest) <= first / 10)
            break;
        json_array_append_new(items, describe(busiest, json_get_bool(request, "hashes")));
        json_object_del(ticks, busiest);
    }
    return channel_reply(json_pack("{s:o}", "items", items));
}

void operation_busiest(struct connection *connection, json_t *request) {
    channel_serve(connection, request, report);
}
