#include "services/connector/records.h"

/* Debian 12's release lacks what later ones have in place of its parsers. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/inet.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/rules.h"
#include "lib/text.h"

#define RECORDS_BYTES_MAX (16 * KIB)
#define RECORD_OVERHEAD 12

static void add_record(json_t *records, struct buffer *data, size_t *total) {
    AUTO_FREE char *text = allocate(2 * data->size + 1);
    format_hex(text, data->data, data->size);
    *total += data->size + RECORD_OVERHEAD;
    if (*total <= RECORDS_BYTES_MAX)
        json_array_append_new(records, json_string(text));
    buffer_free(data);
}

static void append_counted(struct buffer *data, const void *bytes, size_t size) {
    buffer_append(data, &(uint8_t){size}, 1);
    buffer_append(data, bytes, size);
}

json_t *records_read_srv(const unsigned char *answer, int size, char **ret_target) {
    json_t *records = json_array();
    struct ares_srv_reply *all = NULL;
    size_t total = 0;
    ares_parse_srv_reply(answer, size, &all);
    for (const struct ares_srv_reply *each = all; each; each = each->next) {
        if (*each->host && !host_make_plain(each->host))
            continue;
        if (!*ret_target && *each->host)
            *ret_target = copy_string(each->host);
        struct buffer data = {0};
        const uint16_t numbers[] = {htons(each->priority), htons(each->weight), htons(each->port)};
        buffer_append(&data, numbers, sizeof numbers);
        for (char *rest = *each->host ? each->host : NULL, *label; (label = strsep(&rest, "."));)
            append_counted(&data, label, strlen(label));
        append_counted(&data, "", 0);
        add_record(records, &data, &total);
    }
    ares_free_data(all);
    return records;
}

json_t *records_read_txt(const unsigned char *answer, int size) {
    json_t *records = json_array();
    struct ares_txt_ext *all = NULL;
    struct buffer data = {0};
    size_t total = 0;
    ares_parse_txt_reply_ext(answer, size, &all);
    for (const struct ares_txt_ext *each = all; each; each = each->next) {
        append_counted(&data, each->txt, each->length);
        if (!each->next || each->next->record_start)
            add_record(records, &data, &total);
    }
    ares_free_data(all);
    return records;
}
