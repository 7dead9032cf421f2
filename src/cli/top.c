#include <sys/ioctl.h>

#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

#define CLEAR_SCREEN "\033[H\033[2J"
#define LINES_BESIDE_ROWS 4

static int64_t load_of(const json_t *session, const char *name) {
    return json_get_integer(json_object_get(session, "load"), name);
}

static int busiest_first(const void *a, const void *b) {
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
    int64_t difference = load_of(second, "cpu_percent") - load_of(first, "cpu_percent")
                             ?: load_of(second, "memory_bytes") - load_of(first, "memory_bytes");
    return (difference > 0) - (difference < 0);
}

static json_t *row_of(json_t *session) {
    json_t *row = json_pack("{s:o, s:s, s:s, s:I}", "cpu",
                            json_sprintf("%ld%%", load_of(session, "cpu_percent")), "memory",
                            format_size(load_of(session, "memory_bytes")).text, "disk",
                            format_size(load_of(session, "disk_bytes")).text, "execs",
                            (json_int_t)load_of(session, "execs"));
    json_object_update_missing(row, session);
    return row;
}

static void print_frame(const json_t *sessions, size_t rows_max) {
    size_t count = json_array_size(sessions);
    AUTO_FREE json_t **order = allocate((count + 1) * sizeof(json_t *));
    int64_t cpu_percent = 0, memory = 0;
    for (size_t i = 0; i < count; i++) {
        order[i] = json_array_get(sessions, i);
        cpu_percent += load_of(order[i], "cpu_percent");
        memory += load_of(order[i], "memory_bytes");
    }
    qsort(order, count, sizeof(json_t *), busiest_first);
    AUTO_JSON json_t *rows = json_array();
    for (size_t i = 0; i < MIN(count, rows_max); i++)
        json_array_append_new(rows, row_of(order[i]));
    printf("sessions: %zu, CPU: %ld%%, memory: %s\n\n", count, cpu_percent,
           format_size(memory).text);
    print_table(rows, "id tenant state image cpu memory disk execs");
}

static int top(struct invocation *invocation, struct failure *failure) {
    uint64_t interval = 2;
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/sessions?load=true");
    options_to_query(invocation, "tenant label", &path);
    if (option_number(invocation, "interval", &interval, failure) < 0)
        return failure->error;
    if (invocation->wants_json)
        return list_and_print(invocation, path.data, "", failure);

    for (;; sleep(interval)) {
        struct winsize window = {0};
        bool goes_on =
            !option_of(invocation, "once") && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
        AUTO_JSON json_t *sessions = client_list_all(&invocation->client, path.data, failure);
        if (!sessions)
            return failure->error;
        fputs(goes_on ? CLEAR_SCREEN : "", stdout);
        print_frame(sessions, window.ws_row > LINES_BESIDE_ROWS
                                  ? (size_t)window.ws_row - LINES_BESIDE_ROWS
                                  : SIZE_MAX);
        if (!goes_on || fflush(stdout) != 0)
            return 0;
    }
}

static const struct flag flags[] = {
    {"tenant", "TENANT", "Of that tenant."},
    {"label", "NAME=VALUE", "With that label; may be repeated.", 'l'},
    {"interval", "SECONDS", "Between two looks; 2."},
    {"once", NULL, "Print one table, as when the output is no terminal."},
    {0},
};

const struct verb top_verbs[] = {
    {"top",
     NULL,
     "",
     "Watch what sessions use, the busiest first.\n100% is one CPU. The host measures all of it.",
     "mayfly top --tenant acme",
     0,
     0,
     top,
     {flags}},
    {0},
};
