#include "cli/mcp/answer.h"

#include <stdarg.h>

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/utf8.h"

#define IMAGES_MAX 5

void answer_add(struct answer *answer, const char *data, size_t size) {
    size_t half = answer->text_max / 2, first = MIN(size, half - answer->head.size);
    buffer_append(&answer->head, data, first);
    buffer_append(&answer->tail, data + first, size - first);
    size_t excess = answer->tail.size - MIN(answer->tail.size, answer->text_max - half);
    buffer_consume(&answer->tail, excess);
    answer->left_out += excess;
}

void answer_say(struct answer *answer, const char *format, ...) {
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        abort();
    const struct buffer *last = answer->tail.size ? &answer->tail : &answer->head;
    answer_add(answer, "\n", last->size > 0 && last->data[last->size - 1] != '\n');
    answer_add(answer, text, size);
    answer_add(answer, "\n", size > 0 && text[size - 1] != '\n');
}

static const char *image_type(const char *data, size_t size) {
    static const struct {
        size_t offset;
        const char *mark, *type;
    } kinds[] = {
        {0, "\x89PNG\r\n\x1a\n", "image/png"},
        {0, "\xff\xd8\xff", "image/jpeg"},
        {0, "GIF89a", "image/gif"},
        {0, "GIF87a", "image/gif"},
        {8, "WEBPVP8", "image/webp"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (size >= kinds[i].offset + strlen(kinds[i].mark) &&
            memcmp(data + kinds[i].offset, kinds[i].mark, strlen(kinds[i].mark)) == 0)
            return kinds[i].type;
    return NULL;
}

bool answer_add_image(struct answer *answer, const char *data, size_t size) {
    const char *type = image_type(data, size);
    if (type && (size > ANSWER_IMAGE_BYTES_MAX || json_array_size(answer->images) == IMAGES_MAX)) {
        answer_say(answer, "[an image is left out: one call shows %d, of %lu MiB each]", IMAGES_MAX,
                   ANSWER_IMAGE_BYTES_MAX / MIB);
    } else if (type) {
        AUTO_BUFFER struct buffer encoded = {0};
        append_base64(&encoded, data, size);
        answer->images = answer->images ?: json_array();
        json_array_append_new(answer->images, json_pack("{s:s, s:s, s:s}", "type", "image",
                                                        "mimeType", type, "data", encoded.data));
    }
    return type != NULL;
}

json_t *answer_finish(struct answer *answer) {
    struct buffer *text = &answer->head, *tail = &answer->tail;
    if (answer->left_out > 0) {
        size_t unfinished = utf8_unfinished(text->data, text->size),
               leftover = utf8_leftover(tail->data, tail->size);
        text->size -= unfinished;
        buffer_consume(tail, leftover);
        buffer_printf(text, "\n[%lu bytes are left out here; write to a file to see all]\n",
                      answer->left_out + unfinished + leftover);
    }
    buffer_append(text, tail->data, tail->size);
    if (text->size == 0 && !answer->images)
        buffer_printf(text, "[no output]");
    json_t *content = json_array();
    if (text->size > 0)
        json_array_append_new(content, json_pack("{s:s, s:o}", "type", "text", "text",
                                                 json_repaired(text->data, text->size)));
    json_array_extend(content, answer->images);
    json_decref(answer->images);
    buffer_free(text);
    buffer_free(tail);
    return json_pack("{s:o, s:b}", "content", content, "isError", answer->is_error);
}
