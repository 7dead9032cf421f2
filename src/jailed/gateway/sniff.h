/* What a guest's first bytes say of its protocol, and of the host that it means. */
#pragma once

#include "lib/rules.h"

#define TLS_HELLO_BYTES_MAX (32 * KIB)

enum protocol {
    PROTOCOL_UNDECIDED,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
    PROTOCOL_OTHER,
};

/* Starts zeroed, but for the first member. It takes for HTTP whatever a lenient server might. */
struct sniffer {
    bool is_on_the_web; /* at port 80 or 443, where it may take even more for HTTP or TLS */
    enum protocol protocol;
    enum {
        SNIFF_START,
        SNIFF_RECORD,
        SNIFF_BLANKS,
        SNIFF_METHOD,
        SNIFF_TARGET
    } state;
    size_t seen, of_preface; /* bytes; and how many of the first were HTTP/2's */
    bool has_slash;
    char recent[sizeof " http/1" - 1];
};

enum protocol sniff(struct sniffer *sniffer, const char *data, size_t size);

/* From the start of a TLS stream (RFC 8446, section 4.1.2). Returns 1 with the name made plain, or
 * empty if there is none; or 0 if the hello is not whole yet; or -EBADMSG. */
int tls_hello_name(const char *data, size_t size, char name[static HOST_CHARS_MAX + 2]);
