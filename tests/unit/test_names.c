/* The names in a guest's first bytes, and in its DNS queries. */
#include <openssl/ssl.h>

#include "jailed/gateway/dns.h"
#include "jailed/gateway/sniff.h"
#include "lib/allocate.h"
#include "support.h"

#define RECORD_HEAD 5
#define QUESTION "\3WwW\1a\4test\0\0\1\0\1"
#define QUERY "\x12\x34\1\0\0\1\0\0\0\0\0\0" QUESTION

/* A real one, cut into records of random sizes. */
static void make_hello(const char *name, struct buffer *stream) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(tls, name);
    SSL_connect(tls);
    char *data;
    size_t total = BIO_get_mem_data(SSL_get_wbio(tls), &data);
    for (size_t done = RECORD_HEAD, size; done < total; done += size) {
        size = 1 + random_below(total - done);
        buffer_append(stream, (uint8_t[]){22, 3, 1, size >> 8, size}, RECORD_HEAD);
        buffer_append(stream, data + done, size);
    }
    SSL_free(tls);
    SSL_CTX_free(context);
}

static void a_hello_gives_its_name_however_it_is_cut(void **unused) {
    char name[HOST_CHARS_MAX + 2];
    for (int round = 0; round < 100; round++) {
        AUTO_BUFFER struct buffer stream = {0};
        make_hello(round % 2 ? "Www.A.test." : NULL, &stream);
        assert_int_equal(sniff(&(struct sniffer){0}, stream.data, stream.size), PROTOCOL_TLS);
        assert_int_equal(tls_hello_name(stream.data, random_below(stream.size), name), 0);
        assert_int_equal(tls_hello_name(stream.data, stream.size, name), 1);
        assert_string_equal(name, round % 2 ? "www.a.test" : "");

        for (int i = 0; i < 50 && stream.data; i++) {
            stream.data[random_below(stream.size)] = (char)random_below(256);
            if (tls_hello_name(stream.data, stream.size, name) == 1)
                assert_true(!*name || host_is_plain(name));
        }
    }
}

static void whatever_a_lenient_server_takes_for_http_is_http(void **unused) {
    static const struct {
        const char *text;
        enum protocol protocol, on_the_web;
    } cases[] = {
        {"GET / HTTP/1.1", PROTOCOL_HTTP, PROTOCOL_HTTP},
        {"\r\n get\t/\thttp/1", PROTOCOL_HTTP, PROTOCOL_HTTP},
        {"GET /a b HTTP/9", PROTOCOL_HTTP, PROTOCOL_HTTP},
        {"GET / HTTP/2.0", PROTOCOL_HTTP, PROTOCOL_HTTP},
        {"GET http://other/\r\n", PROTOCOL_OTHER, PROTOCOL_HTTP},
        {"GET /long", PROTOCOL_UNDECIDED, PROTOCOL_UNDECIDED},
        {"SSH-2.0-x y\r\n", PROTOCOL_OTHER, PROTOCOL_OTHER},
        {"\1binary", PROTOCOL_OTHER, PROTOCOL_OTHER},
        {"PRI * HTTP/2.0\r\n", PROTOCOL_OTHER, PROTOCOL_OTHER},
        {"\25\3", PROTOCOL_TLS, PROTOCOL_TLS},
        {"\26\1", PROTOCOL_OTHER, PROTOCOL_TLS},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct sniffer sniffer = {0}, web = {.is_on_the_web = true};
        for (const char *byte = cases[i].text; *byte; byte++) {
            sniff(&sniffer, byte, 1);
            sniff(&web, byte, 1);
        }
        assert_int_equal(sniffer.protocol, cases[i].protocol);
        assert_int_equal(web.protocol, cases[i].on_the_web);
    }
}

static void an_answer_repeats_its_question_as_it_was_asked(void **unused) {
    static const char expected[] =
        "\x12\x34\x81\x80\0\1\0\1\0\0\0\0" QUESTION "\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4\xc6\x12\0\7";
    struct dns_query query;
    AUTO_BUFFER struct buffer answer = {0};
    assert_true(dns_parse((const uint8_t *)QUERY, sizeof QUERY - 1, &query));
    dns_append_answer(&answer, &query, &(struct dns_answer){DNS_FOUND, .address = 0xc6120007});

    assert_string_equal(query.name, "www.a.test");
    assert_int_equal(answer.size, sizeof expected - 1);
    assert_memory_equal(answer.data, expected, answer.size);
    assert_false(dns_parse((const uint8_t *)answer.data, answer.size, &query));
}

static void any_query_gives_a_plain_name_or_none(void **unused) {
    for (int round = 0; round < 50000; round++) {
        size_t size = 13 + random_below(round % 2 ? 30 : 400), place = 12;
        AUTO_FREE uint8_t *packet = memset(allocate(size), 'a', size);
        memcpy(packet, QUERY, place);
        for (; place < size; place += 1 + packet[place])
            packet[place] = random_below(8) ? random_below(round % 2 ? 6 : 66) : 0;
        packet[random_below(size)] = random_below(2) ? '.' : random_below(256);
        struct dns_query query;
        if (!dns_parse(packet, size, &query))
            continue;
        AUTO_BUFFER struct buffer answer = {0};
        dns_append_answer(&answer, &query, &(struct dns_answer){DNS_NO_SUCH_NAME, "why"});
        assert_true(!*query.name || host_is_plain(query.name));
        assert_true(answer.size <= DNS_PACKET_MAX);
    }
}

UNIT_TESTS(TEST(a_hello_gives_its_name_however_it_is_cut),
           TEST(whatever_a_lenient_server_takes_for_http_is_http),
           TEST(an_answer_repeats_its_question_as_it_was_asked),
           TEST(any_query_gives_a_plain_name_or_none))
