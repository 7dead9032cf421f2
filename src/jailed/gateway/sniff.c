#include "jailed/gateway/sniff.h"

#include <ctype.h>
#include <string.h>

#define RECORD_FIRST 20
#define RECORD_HANDSHAKE 22
#define RECORD_LAST 23
#define VERSION_MAJOR 3
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM_BYTES 34
#define EXTENSION_SERVER_NAME 0
#define PREFACE "PRI * HTTP/2"

/* Past its end it is spoilt, and reads as zeros. */
struct cursor {
    const uint8_t *next;
    size_t left;
    bool is_spoilt;
};

static bool is_token_byte(char byte) {
    return byte && strchr(HTTP_TOKEN_CHARS, byte);
}

static enum protocol sniff_target(struct sniffer *sniffer, char byte) {
    memmove(sniffer->recent, sniffer->recent + 1, sizeof sniffer->recent - 1);
    sniffer->recent[sizeof sniffer->recent - 1] =
        (char)(isspace((unsigned char)byte) ? ' ' : tolower((unsigned char)byte));
    /* Version 2 is left alone: its names are compressed, and so not visible. */
    sniffer->has_slash |= byte == '/';
    if (memcmp(sniffer->recent, " http/", strlen(" http/")) == 0)
        return sniffer->of_preface == strlen(PREFACE) ? PROTOCOL_OTHER : PROTOCOL_HTTP;
    if (byte == '\n' && sniffer->has_slash && sniffer->is_on_the_web)
        return PROTOCOL_HTTP;
    return byte == '\n' ? PROTOCOL_OTHER : PROTOCOL_UNDECIDED;
}

static enum protocol sniff_byte(struct sniffer *sniffer, char byte) {
    bool is_blank = isspace((unsigned char)byte);
    if (sniffer->seen++ == sniffer->of_preface && byte && byte == PREFACE[sniffer->of_preface])
        sniffer->of_preface++;
    switch (sniffer->state) {
    case SNIFF_RECORD:
        return byte == VERSION_MAJOR || sniffer->is_on_the_web ? PROTOCOL_TLS : PROTOCOL_OTHER;
    case SNIFF_TARGET:
        return sniff_target(sniffer, byte);
    case SNIFF_METHOD:
        sniffer->state = is_blank ? SNIFF_TARGET : SNIFF_METHOD;
        return byte != '\n' && (is_blank || is_token_byte(byte)) ? PROTOCOL_UNDECIDED
                                                                 : PROTOCOL_OTHER;
    default: {
        bool is_record =
            sniffer->state == SNIFF_START && byte >= RECORD_FIRST && byte <= RECORD_LAST;
        sniffer->state = is_record ? SNIFF_RECORD : is_blank ? SNIFF_BLANKS : SNIFF_METHOD;
        return is_record || is_blank || is_token_byte(byte) ? PROTOCOL_UNDECIDED : PROTOCOL_OTHER;
    }
    }
}

enum protocol sniff(struct sniffer *sniffer, const char *data, size_t size) {
    for (size_t i = 0; i < size && sniffer->protocol == PROTOCOL_UNDECIDED; i++)
        sniffer->protocol = sniff_byte(sniffer, data[i]);
    return sniffer->protocol;
}

static struct cursor take(struct cursor *cursor, size_t size) {
    cursor->is_spoilt |= size > cursor->left;
    if (cursor->is_spoilt) {
        cursor->left = 0;
        return (struct cursor){.is_spoilt = true};
    }
    cursor->next += size;
    cursor->left -= size;
    return (struct cursor){cursor->next - size, size};
}

static size_t take_number(struct cursor *cursor, size_t bytes) {
    struct cursor digits = take(cursor, bytes);
    size_t number = 0;
    for (size_t i = 0; i < digits.left; i++)
        number = number << 8 | digits.next[i];
    return number;
}

static struct cursor take_counted(struct cursor *cursor, size_t length_bytes) {
    return take(cursor, take_number(cursor, length_bytes));
}

/* RFC 6066, section 3. With two names, the server might choose the other. */
static int find_name(struct cursor hello, char name[static HOST_CHARS_MAX + 2]) {
    *name = '\0';
    take(&hello, VERSION_AND_RANDOM_BYTES);
    take_counted(&hello, 1); /* the session */
    take_counted(&hello, 2); /* ciphers */
    take_counted(&hello, 1); /* compression */
    struct cursor extensions = hello.left > 0 ? take_counted(&hello, 2) : hello;
    while (extensions.left > 0) {
        size_t type = take_number(&extensions, 2);
        struct cursor body = take_counted(&extensions, 2);
        if (type != EXTENSION_SERVER_NAME)
            continue;
        struct cursor list = take_counted(&body, 2);
        size_t kind = take_number(&list, 1);
        struct cursor text = take_counted(&list, 2);
        if (*name || text.is_spoilt || kind != 0 || body.left + list.left > 0 ||
            text.left > HOST_CHARS_MAX + 1)
            return -EBADMSG;
        *(char *)mempcpy(name, text.next, text.left) = '\0';
        if (strlen(name) != text.left || !host_make_plain(name))
            return -EBADMSG;
    }
    return extensions.is_spoilt || hello.left > 0 ? -EBADMSG : 1;
}

/* A hello may be cut into any number of records. */
int tls_hello_name(const char *data, size_t size, char name[static HOST_CHARS_MAX + 2]) {
    AUTO_BUFFER struct buffer joined = {0};
    for (struct cursor stream = {(const uint8_t *)data, size}; stream.left > 0;) {
        if (take_number(&stream, 1) != RECORD_HANDSHAKE)
            return -EBADMSG;
        take(&stream, 2);
        struct cursor record = take_counted(&stream, 2);
        buffer_append(&joined, record.next, record.left);

        struct cursor message = {(const uint8_t *)joined.data, joined.size};
        if (joined.size > 0 && take_number(&message, 1) != CLIENT_HELLO)
            return -EBADMSG;
        struct cursor hello = take_counted(&message, 3);
        if (!hello.is_spoilt)
            return find_name(hello, name);
    }
    return size >= TLS_HELLO_BYTES_MAX ? -EBADMSG : 0;
}
