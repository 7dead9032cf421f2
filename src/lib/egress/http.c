#include "lib/egress/http.h"

#include <ctype.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/rules.h"
#include "lib/text.h"

#define CHUNK_LINE_MAX 8192
#define BLANKS " \t"

static bool has_control(const char *text) {
    for (; *text; text++)
        if (iscntrl((unsigned char)*text) && *text != '\t')
            return true;
    return false;
}

static bool parse_version(const char *text, struct http_head *head) {
    head->is_version_1_0 = equal(text, "HTTP/1.0");
    return head->is_version_1_0 || equal(text, "HTTP/1.1");
}

static bool parse_start(char *line, bool is_request, struct http_head *head) {
    const char *first = strsep(&line, " "), *second = strsep(&line, " ");
    uint64_t status;
    if (!second)
        return false;
    if (is_request) {
        head->method = first;
        head->target = second;
        return is_http_token(first) && *second && !strchr(second, '\t') &&
               parse_version(line, head);
    }
    if (!parse_number(second, 10, &status) || status < 100 || status > 999)
        return false;
    head->status = status;
    head->reason = line ?: "";
    return parse_version(first, head);
}

static bool parse_field(char *line, struct http_head *head) {
    const char *name = strsep(&line, ":");
    if (!line || !is_http_token(name) || head->field_count == HTTP_FIELDS_MAX)
        return false;
    line += strspn(line, BLANKS);
    for (size_t end = strlen(line); end > 0 && strchr(BLANKS, line[end - 1]);)
        line[--end] = '\0';
    head->fields[head->field_count++] = (struct http_field){name, line};
    return true;
}

/* Through its empty line; or zero. A line may end in a bare LF (section 2.2). */
static size_t head_size(const struct buffer *input) {
    const char *end = input->data + MIN(input->size, HTTP_HEAD_BYTES_MAX);
    for (const char *line = input->data, *feed;
         line < end && (feed = memchr(line, '\n', end - line)); line = feed + 1)
        if (feed == line || (feed == line + 1 && *line == '\r'))
            return feed + 1 - input->data;
    return 0;
}

int http_head_take(struct buffer *input, bool is_request, struct http_head *head) {
    *head = (struct http_head){0};
    while (input->size > 0 && (*input->data == '\r' || *input->data == '\n'))
        buffer_consume(input, 1);
    size_t size = input->size ? head_size(input) : 0;
    if (size == 0)
        return input->size >= HTTP_HEAD_BYTES_MAX ? -EBADMSG : 0;
    if (memchr(input->data, '\0', size))
        return -EBADMSG;
    char *rest = head->text = memcpy(allocate(size + 1), input->data, size);
    buffer_consume(input, size);

    for (char *line = strsep(&rest, "\n"); *line && !equal(line, "\r");
         line = strsep(&rest, "\n")) {
        if (line[strlen(line) - 1] == '\r')
            line[strlen(line) - 1] = '\0';
        if (has_control(line) ||
            !(line == head->text ? parse_start(line, is_request, head) : parse_field(line, head)))
            return -EBADMSG;
    }
    return 1;
}

void http_head_free(struct http_head *head) {
    free(head->text);
    head->text = NULL;
}

const char *http_field(const struct http_head *head, const char *name) {
    for (size_t i = 0; i < head->field_count; i++)
        if (strcasecmp(head->fields[i].name, name) == 0)
            return head->fields[i].value;
    return NULL;
}

size_t http_field_count(const struct http_head *head, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < head->field_count; i++)
        count += strcasecmp(head->fields[i].name, name) == 0;
    return count;
}

bool http_field_lists(const struct http_head *head, const char *name, const char *word) {
    for (size_t i = 0; i < head->field_count; i++) {
        const char *item = strcasecmp(head->fields[i].name, name) == 0 ? head->fields[i].value : "";
        for (size_t size; *(item += strspn(item, BLANKS ",")); item += size)
            if ((size = strcspn(item, BLANKS ",")) == strlen(word) &&
                strncasecmp(item, word, size) == 0)
                return true;
    }
    return false;
}

/* Many servers take an underscore in a name for a hyphen. */
bool http_name_is_among(const char *name, const char *names) {
    AUTO_FREE char *word = lower_case(format_string(" %s ", name));
    for (char *underscore = word; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return strstr(names, word) != NULL;
}

bool http_is_hop_by_hop(const char *name) {
    return http_name_is_among(name, " connection content-length http2-settings keep-alive "
                                    "proxy-connection te trailer transfer-encoding upgrade ");
}

bool http_could_hide_secret(const char *name) {
    return http_name_is_among(name, " accept-charset accept-encoding range request-range ");
}

bool http_overrides_request(const char *name) {
    return http_name_is_among(
        name,
        " x-http-method x-http-method-override x-method-override x-original-url x-rewrite-url ");
}

bool http_is_encoded(const struct http_head *head) {
    return http_field_count(head, "Content-Encoding") > 1 ||
           strcasecmp(http_field(head, "Content-Encoding") ?: "identity", "identity") != 0;
}

/* Section 6.3. */
int http_body_begin(struct http_body *body, const struct http_head *head) {
    const char *coding = http_field(head, "Transfer-Encoding"),
               *length = http_field(head, "Content-Length");
    *body = (struct http_body){coding         ? BODY_CHUNK_SIZE
                               : head->method ? BODY_DONE
                                              : BODY_UNTIL_CLOSE};
    if (http_field_count(head, "Transfer-Encoding") + http_field_count(head, "Content-Length") >
            1 ||
        (coding && (strcasecmp(coding, "chunked") != 0 || head->is_version_1_0)) ||
        (length && !parse_number(length, 10, &body->left)))
        return -EBADMSG;
    if (length)
        body->state = body->left > 0 ? BODY_COUNTED : BODY_DONE;
    return 0;
}

/* Returns 1 once it has consumed one. Here a line must end in CRLF. */
static int take_line(struct http_body *body, struct buffer *input) {
    char *line = input->data, *feed = memchr(line, '\n', MIN(input->size, CHUNK_LINE_MAX));
    if (!feed)
        return input->size >= CHUNK_LINE_MAX ? -EBADMSG : 0;
    if (feed == line || feed[-1] != '\r' || memchr(line, '\0', feed - line))
        return -EBADMSG;
    feed[-1] = '\0';
    buffer_consume(input, feed + 1 - line);

    if (body->state == BODY_TRAILERS) {
        body->state = *line ? BODY_TRAILERS : BODY_DONE;
        return 1;
    }
    if (body->state == BODY_CHUNK_END) {
        body->state = BODY_CHUNK_SIZE;
        return *line ? -EBADMSG : 1;
    }
    line[strcspn(line, BLANKS ";")] = '\0';
    if (!parse_number(line, 16, &body->left))
        return -EBADMSG;
    body->state = body->left > 0 ? BODY_CHUNK_DATA : BODY_TRAILERS;
    return 1;
}

ssize_t http_body_take(struct http_body *body, struct buffer *input, const char **ret_piece) {
    while (input->size > 0 && body->state != BODY_DONE) {
        if (body->state == BODY_CHUNK_SIZE || body->state > BODY_CHUNK_DATA) {
            int result = take_line(body, input);
            if (result <= 0)
                return result;
            continue;
        }
        size_t size = body->state == BODY_UNTIL_CLOSE ? input->size : MIN(input->size, body->left);
        *ret_piece = input->data;
        buffer_consume(input, size);
        if (body->state != BODY_UNTIL_CLOSE && (body->left -= size) == 0)
            body->state = body->state == BODY_COUNTED ? BODY_DONE : BODY_CHUNK_END;
        return (ssize_t)size;
    }
    return 0;
}

void http_append_chunk(struct buffer *output, const char *piece, size_t size) {
    if (size == 0)
        return;
    buffer_printf(output, "%zx\r\n", size);
    buffer_append(output, piece, size);
    buffer_printf(output, "\r\n");
}

/* The status line has it too, since that is all that some clients show. */
void http_append_refusal(struct buffer *output, unsigned status, const char *why) {
    AUTO_FREE char *text = format_string("mayfly: %s", why);
    for (char *letter = text; *letter; letter++)
        *letter = isprint((unsigned char)*letter) ? *letter : '?';
    buffer_printf(output,
                  "HTTP/1.1 %u %s\r\nContent-Type: text/plain\r\nContent-Length: "
                  "%zu\r\nConnection: close\r\n\r\n%s\n",
                  status, text, strlen(text) + 1, text);
}
