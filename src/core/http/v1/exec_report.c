#include "core/http/v1/exec_report.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

#include "core/http/server/problem.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/utf8.h"
#include "lib/workers.h"

#define IN_MEMORY_MAX (256 * KIB)
/* Of all reports together, until their clients have read them. Escaped and in base64, the worst GiB
 * of output takes over eight. */
#define ON_DISK_MAX (9 * GIB)
/* A multiple of three, so that pieces of base64 join up. */
#define PIECE (48 * KIB)

/* Bytes in a file, if there have been many, followed by bytes in memory. */
struct spool {
    int fd;
    uint64_t stored;
    struct buffer recent;
};

struct exec_report {
    struct job job;
    struct request *request;
    void (*has_room)(struct request *request);
    json_t *fields, *problem;
    bool lost_output, is_with_worker, is_ending;
    int error;

    /* A worker has the spools while the loop adds to `arriving`. */
    struct spool outputs[2], reply;
    struct buffer arriving[2];
};

static const char *const output_names[] = {"stdout", "stderr"};

static _Atomic uint64_t bytes_on_disk;

static int spool_store(struct spool *spool) {
    struct buffer *recent = &spool->recent;
    if (recent->size == 0)
        return 0;
    if (spool->fd < 0)
        spool->fd = open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    int result = spool->fd < 0 ? -errno : 0;

    spool->stored += recent->size;
    if (atomic_fetch_add(&bytes_on_disk, recent->size) + recent->size > ON_DISK_MAX)
        result = -ENOSPC;
    result = result ?: write_all(spool->fd, recent->data, recent->size);
    buffer_consume(recent, recent->size);
    return result;
}

static void spool_free(struct spool *spool) {
    bytes_on_disk -= spool->stored;
    close_fd(&spool->fd);
    buffer_free(&spool->recent);
}

static int spool_read(const struct spool *spool, uint64_t offset, char *data, size_t size) {
    if (spool->fd >= 0)
        return read_all_at(spool->fd, data, size, offset);
    memcpy(data, spool->recent.data + offset, size);
    return 0;
}

/* As the inside of a JSON string. Returns whether it was all UTF-8. */
static bool append_text(struct buffer *json, const char *data, size_t size) {
    AUTO_BUFFER struct buffer text = {0};
    bool clean = utf8_repair(&text, data, size);
    AUTO_JSON json_t *string = json_stringn_nocheck(text.data ?: "", text.size);
    buffer_consume(&text, text.size);
    json_append(&text, string);
    buffer_append(json, text.data + 1, text.size - 2);
    return clean;
}

/* Returns whether it was all UTF-8. A spool that has a file has everything in it. */
static bool render_output(struct exec_report *report, size_t index, bool as_base64) {
    const struct spool *output = &report->outputs[index];
    struct buffer *json = &report->reply.recent;
    uint64_t total = output->stored + output->recent.size;
    bool clean = true;

    buffer_printf(json, ",\"%s%s\":\"", output_names[index], as_base64 ? "_base64" : "");
    for (uint64_t offset = 0; offset < total && !report->error;) {
        char piece[PIECE];
        size_t size = MIN(total - offset, sizeof piece);
        report->error = spool_read(output, offset, piece, size);
        if (as_base64) {
            append_base64(json, piece, size);
        } else {
            size -= offset + size < total ? utf8_unfinished(piece, size) : 0;
            clean &= append_text(json, piece, size);
        }
        offset += size;
        if (report->is_with_worker && !report->error)
            report->error = spool_store(&report->reply);
    }
    buffer_printf(json, "\"");
    return clean;
}

static void store_outputs(struct job *job) {
    struct exec_report *report = CONTAINER_OF(job, struct exec_report, job);
    for (size_t i = 0; i < ARRAY_SIZE(report->outputs) && !report->error; i++)
        report->error = spool_store(&report->outputs[i]);
}

static void render(struct job *job) {
    struct exec_report *report = CONTAINER_OF(job, struct exec_report, job);
    if (report->is_with_worker)
        store_outputs(job);

    json_append(&report->reply.recent, report->fields);
    report->reply.recent.size--; /* the closing brace */
    for (size_t i = 0; i < ARRAY_SIZE(report->outputs); i++)
        if (!render_output(report, i, false))
            render_output(report, i, true);
    buffer_printf(&report->reply.recent, "}\n");
    if (report->is_with_worker && !report->error)
        report->error = spool_store(&report->reply);
}

static void answer(struct job *job) {
    struct exec_report *report = CONTAINER_OF(job, struct exec_report, job);
    struct spool *reply = &report->reply;
    struct failure failure;
    if (report->problem) {
        reply_problem(report->request, report->problem);
    } else if (report->error) {
        fail_because(&failure, report->error, "cannot hold the output; ask for events instead");
        reply_problem(report->request, problem_from_host(&failure));
    } else if (reply->fd >= 0) {
        reply_file(report->request, 200, "application/json", take_fd(&reply->fd), reply->stored,
                   &bytes_on_disk);
        reply->stored = 0;
    } else {
        reply_buffer(report->request, 200, "application/json", &reply->recent);
    }

    for (size_t i = 0; i < ARRAY_SIZE(report->outputs); i++) {
        spool_free(&report->outputs[i]);
        buffer_free(&report->arriving[i]);
    }
    spool_free(reply);
    json_decref(report->fields);
    free(report);
}

static void move_received(struct exec_report *report) {
    for (size_t i = 0; i < ARRAY_SIZE(report->outputs); i++) {
        buffer_free(&report->outputs[i].recent);
        report->outputs[i].recent = report->arriving[i];
        report->arriving[i] = (struct buffer){0};
    }
}

static void end(struct exec_report *report) {
    report->is_ending = true;
    if (report->is_with_worker)
        return;
    if (report->lost_output)
        json_object_set_new(report->fields, "truncated", json_true());
    move_received(report);

    report->is_with_worker =
        !report->problem && report->outputs[0].stored + report->outputs[1].stored > 0;
    if (report->is_with_worker) {
        submit_long_job(&report->job, render, answer);
        return;
    }
    if (!report->problem)
        render(&report->job);
    answer(&report->job);
}

static void on_stored(struct job *job) {
    struct exec_report *report = CONTAINER_OF(job, struct exec_report, job);
    report->is_with_worker = false;
    if (report->is_ending)
        end(report);
    else
        report->has_room(report->request);
}

struct exec_report *report_new(struct request *request, const char *exec_id,
                               void (*has_room)(struct request *request)) {
    struct exec_report *report = NEW(struct exec_report);
    report->request = request;
    report->has_room = has_room;
    report->outputs[0].fd = report->outputs[1].fd = report->reply.fd = -1;
    report->fields = json_pack("{s:s, s:s, s:n, s:b, s:[], s:n}", "exec_id", exec_id, "state",
                               "running", "exit_code", "truncated", false, "results", "error");
    return report;
}

bool report_add(struct exec_report *report, const struct exec_event *event) {
    switch (event->kind) {
    case FRAME_STDOUT:
    case FRAME_STDERR:
        buffer_append(&report->arriving[event->kind == FRAME_STDERR], event->bytes, event->size);
        break;
    case FRAME_RESULT:
        json_array_append(json_object_get(report->fields, "results"),
                          json_object_get(event->data, "data"));
        break;
    case FRAME_ERROR:
        json_object_set(report->fields, "error", event->data);
        break;
    case FRAME_GAP:
        report->lost_output = true;
        break;
    case FRAME_EXIT:
        json_object_set_new(report->fields, "state", json_string("exited"));
        __attribute__((fallthrough));
    default:
        json_object_update(report->fields, event->data);
    }

    if (!report->is_with_worker &&
        report->arriving[0].size + report->arriving[1].size > IN_MEMORY_MAX) {
        report->is_with_worker = true;
        move_received(report);
        submit_long_job(&report->job, store_outputs, on_stored);
    }
    return !report->is_with_worker;
}

void report_send(struct exec_report *report) {
    end(report);
}

void report_abandon(struct exec_report *report, json_t *problem) {
    report->problem = problem;
    end(report);
}
