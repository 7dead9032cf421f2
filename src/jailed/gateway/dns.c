#include "jailed/gateway/dns.h"

#include <arpa/nameser.h>
#include <string.h>

#include "lib/text.h"

#define FLAG_RESPONSE 0x80
#define FLAG_OPCODE 0x78
#define FLAG_TRUNCATED 0x02
#define FLAG_RECURSION_DESIRED 0x01
#define FLAG_RECURSION_AVAILABLE 0x80
#define POINTER_TO_QUESTION (0xc000 | NS_HFIXEDSZ)
#define TTL_S 30
/* RFC 8914. */
#define OPTION_EXTENDED_ERROR 15
#define ERROR_BLOCKED 15
#define ERROR_TEXT_MAX 400

static unsigned number_at(const uint8_t *bytes) {
    return bytes[0] << 8 | bytes[1];
}

bool dns_parse(const uint8_t *packet, size_t size, struct dns_query *ret_query) {
    if (size <= NS_HFIXEDSZ || (packet[2] & (FLAG_RESPONSE | FLAG_OPCODE)) ||
        number_at(packet + 4) != 1)
        return false;
    struct dns_query query = {{packet[0], packet[1]}, packet[2] & FLAG_RECURSION_DESIRED};
    const uint8_t *question = packet + NS_HFIXEDSZ;
    size_t left = size - NS_HFIXEDSZ, place = 0;
    bool is_odd = false;
    for (size_t length; (length = question[place]); place += length + 1) {
        if (length > NS_MAXLABEL || place + length + 1 >= left || place + length > HOST_CHARS_MAX)
            return false;
        if (place > 0)
            query.name[place - 1] = '.';
        memcpy(query.name + place, question + place + 1, length);
        is_odd |=
            memchr(query.name + place, '.', length) || memchr(query.name + place, '\0', length);
    }
    query.question_size = place + 1 + NS_QFIXEDSZ;
    if (query.question_size > left)
        return false;
    memcpy(query.question, question, query.question_size);
    if (is_odd || !host_make_plain(query.name))
        query.name[0] = '\0';
    query.type = number_at(question + place + 3) == ns_c_in ? number_at(question + place + 1) : 0;
    const uint8_t *next = question + query.question_size;
    query.has_edns =
        left >= query.question_size + 3 && next[0] == 0 && number_at(next + 1) == ns_t_opt;
    *ret_query = query;
    return true;
}

static void append_numbers(struct buffer *packet, const unsigned *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        buffer_append(packet, (uint8_t[]){numbers[i] >> 8, numbers[i]}, 2);
}

#define APPEND_NUMBERS(packet, ...)                         \
    append_numbers(packet, (const unsigned[]){__VA_ARGS__}, \
                   ARRAY_SIZE(((const unsigned[]){__VA_ARGS__})))

/* Returns how many there are. */
static unsigned append_records(struct buffer *records, const struct dns_query *query,
                               const struct dns_answer *answer) {
    if (answer->outcome == DNS_FOUND && query->type == ns_t_a) {
        APPEND_NUMBERS(records, POINTER_TO_QUESTION, ns_t_a, ns_c_in, 0, TTL_S,
                       sizeof answer->address, answer->address >> 16, answer->address);
        return 1;
    }
    for (size_t i = 0; i < json_array_size(answer->records); i++) {
        const char *data = json_string_value(json_array_get(answer->records, i)) ?: "";
        size_t size = strlen(data) / 2;
        APPEND_NUMBERS(records, POINTER_TO_QUESTION, query->type, ns_c_in, 0, TTL_S, size);
        parse_hex(data, memset(buffer_reserve(records, size + 1), 0, size), size);
        records->size += size;
    }
    return json_array_size(answer->records);
}

void dns_append_answer(struct buffer *packet, const struct dns_query *query,
                       const struct dns_answer *answer) {
    const enum dns_outcome outcome = answer->outcome;
    const char *why = answer->why;
    AUTO_BUFFER struct buffer records = {0};
    unsigned count = append_records(&records, query, answer);
    size_t room = query->has_edns ? DNS_PACKET_MAX - 1 - NS_RRFIXEDSZ : NS_PACKETSZ;
    bool fits = answer->is_over_tcp || NS_HFIXEDSZ + query->question_size + records.size <= room;
    buffer_append(packet, query->id, sizeof query->id);
    APPEND_NUMBERS(packet,
                   (FLAG_RESPONSE | query->flags | (fits ? 0 : FLAG_TRUNCATED)) << 8 |
                       FLAG_RECURSION_AVAILABLE | outcome,
                   1, fits ? count : 0, 0, query->has_edns);
    buffer_append(packet, query->question, query->question_size);
    buffer_append(packet, records.data, fits ? records.size : 0);
    if (!query->has_edns)
        return;

    size_t size = why ? MIN(strlen(why), ERROR_TEXT_MAX) : 0;
    buffer_append(packet, "", 1);
    APPEND_NUMBERS(packet, ns_t_opt, DNS_PACKET_MAX, 0, 0, why ? size + 6 : 0);
    if (why)
        APPEND_NUMBERS(packet, OPTION_EXTENDED_ERROR, size + 2,
                       outcome == DNS_FAILED ? 0 : ERROR_BLOCKED);
    buffer_append(packet, why, size);
}
