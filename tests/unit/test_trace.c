/* Reading a traceparent. */
#include "lib/allocate.h"
#include "lib/text.h"
#include "lib/trace.h"
#include "support.h"

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define PARENT "00f067aa0ba902b7"

static bool joins(const char *header) {
    struct trace *trace = trace_new(header, 0);
    bool has_joined = *trace->parent;
    assert_int_equal(strlen(trace->id), TRACE_ID_CAPACITY - 1);
    assert_true(has_only(trace->id, "0123456789abcdef") && (has_joined || !trace->is_sampled));
    trace_unref(trace);
    return has_joined;
}

static void a_header_leads_back_to_the_span_that_sent_it(void **unused) {
    for (int round = 0; round < 1000; round++) {
        struct trace *first = trace_new(NULL, 0.5);
        AUTO_FREE char *header = trace_header(first);
        struct trace *second = trace_new(header, 0.5);
        assert_string_equal(second->id, first->id);
        assert_string_equal(second->parent, first->span);
        assert_int_equal(second->is_sampled, first->is_sampled);
        trace_unref(first);
        trace_unref(second);
    }
}

static void a_malformed_header_begins_a_new_trace(void **unused) {
    assert_true(joins("01-" TRACE "-" PARENT "-09-later"));
    assert_false(joins("00-" TRACE "-" PARENT "-01-later"));
    assert_false(joins("ff-" TRACE "-" PARENT "-01"));
    assert_false(joins("00-" TRACE "-0000000000000000-01"));
    for (int round = 0; round < 3000; round++) {
        char header[] = "00-" TRACE "-" PARENT "-01";
        header[random_below(sizeof header - 1)] = "\0 gA\"\n\xff"[random_below(7)];
        assert_false(joins(header));
    }
}

UNIT_TESTS(TEST(a_header_leads_back_to_the_span_that_sent_it),
           TEST(a_malformed_header_begins_a_new_trace))
