#include "services/broker/call.h"

#include <poll.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/egress/http.h"
#include "lib/egress/masked_range.h"
#include "lib/io.h"
#include "lib/packet.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"
#include "services/broker/service.h"

#define COVER "[masked by mayfly]"
#define READ_BYTES (64 * KIB)
#define TARGET_BYTES_MAX 8192
#define REPORT_PERIOD (SECOND / 4)

struct call {
    int guest, core;
    struct http_head request;
    struct buffer input, body;
    json_t *grant, *token_answer;

    struct mask mask;
    struct masked_range range;
    struct buffer head; /* of the response, as it arrives */
    unsigned status;    /* once that has been passed on */
    bool is_chunked;
    uint64_t received, reported, next_report;
    const char *flaw;
    unsigned flaw_status;
};

static bool send_to_guest(const struct call *call, struct buffer *output) {
    bool is_sent = write_all(call->guest, output->data, output->size) == 0;
    buffer_free(output);
    return is_sent;
}

static bool refuse(const struct call *call, unsigned status, const char *why) {
    struct buffer output = {0};
    http_append_refusal(&output, status, why);
    send_to_guest(call, &output);
    return false;
}

static bool read_more(struct call *call) {
    return buffer_read(&call->input, call->guest, READ_BYTES) > 0;
}

static bool read_request(struct call *call) {
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct http_body body;
    ssize_t result;
    while ((result = http_head_take(&call->input, true, &call->request)) == 0)
        if (!read_more(call))
            return false;
    if (result < 0 || http_body_begin(&body, &call->request) < 0 || *call->request.target != '/' ||
        strlen(call->request.target) > TARGET_BYTES_MAX || strlen(call->request.method) > 32)
        return refuse(call, 400, "expected an HTTP request for /SCOPE/PATH, of up to 8 KiB");
    if (!masked_range_is_fit(&call->request))
        return refuse(call, 501, RANGE_UNFIT);
    if (body.left <= BROKER_BODY_MAX && http_field(&call->request, "Expect"))
        write_all(call->guest, go_on, strlen(go_on));

    for (const char *piece = NULL; body.state != BODY_DONE;
         buffer_append(&call->body, piece, result)) {
        if (body.left > BROKER_BODY_MAX - MIN(call->body.size, BROKER_BODY_MAX))
            return refuse(call, 413, "a request to the broker may have 16 MiB");
        result = http_body_take(&body, &call->input, &piece);
        if (result < 0 || (result == 0 && body.state != BODY_DONE && !read_more(call)))
            return refuse(call, 400, "the request's body is not whole");
    }
    return true;
}

static size_t size_of_request(const struct call *call) {
    const struct http_head *head = &call->request;
    size_t size = strlen(head->target) + call->body.size;
    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++)
        size += strlen(field->name) + strlen(field->value);
    return size;
}

static bool get_grant(struct call *call) {
    json_t *question = json_pack(
        "{s:s, s:s, s:o, s:I}", "op", "call", "method", call->request.method, "target",
        json_repaired_string(call->request.target), "bytes", (json_int_t)size_of_request(call));
    if (packet_send(call->core, question) < 0 ||
        packet_receive(call->core, PACKET_BYTES_MAX, &call->grant, NULL) < 0)
        return refuse(call, 503, "the daemon is not running, so nothing can be allowed");
    const char *why = json_get_string(call->grant, "refusal");
    return !why || refuse(call, json_get_integer(call->grant, "status"), why);
}

/* NULL, having refused. The core keeps a new token for later calls. */
static const char *get_credential(struct call *call) {
    const char *secret = json_get_string(call->grant, "secret"),
               *token = json_get_string(call->grant, "token");
    mask_add(&call->mask, secret, COVER);
    if (token || !json_object_get(call->grant, "token_url"))
        return token ?: secret;
    struct failure failure;
    if (service_fetch_token(call->grant, &call->token_answer, &failure) < 0) {
        refuse(call, 502, failure.text);
        return NULL;
    }
    const json_t *answer = call->token_answer;
    const char *lifetime = json_get_string(answer, "expires_in");
    packet_send(call->core, json_pack("{s:s, s:O, s:f}", "op", "token", "token",
                                      json_object_get(answer, "access_token"), "lifetime_s",
                                      lifetime ? (double)strtoul(lifetime, NULL, 10)
                                               : json_get_number(answer, "expires_in", 0)));
    return json_get_string(answer, "access_token");
}

static bool pass_head(struct call *call, const struct http_head *head) {
    AUTO_BUFFER struct buffer text = {0}, output = {0};
    buffer_printf(&text, "HTTP/1.1 %u %s\r\n", head->status, head->reason);
    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++)
        if (!http_is_hop_by_hop(field->name) &&
            !http_name_is_among(field->name, " alt-svc set-cookie "))
            buffer_printf(&text, "%s: %s\r\n", field->name,
                          masked_range_field(&call->range, field));
    mask_apply(&call->mask, text.data, text.size, true, &output);
    call->mask.keeps_size = call->range.is_cutting;
    call->status = head->status;
    call->is_chunked = !call->request.is_version_1_0 && !equal(call->request.method, "HEAD") &&
                       head->status != 204 && head->status != 304;
    buffer_printf(&output, "%sConnection: close\r\n\r\n",
                  call->is_chunked ? "Transfer-Encoding: chunked\r\n" : "");
    return send_to_guest(call, &output);
}

/* Interim responses and trailers are dropped. */
static size_t on_header(char *line, size_t one, size_t size, void *userdata) {
    struct call *call = userdata;
    if (call->status)
        return size;
    buffer_append(&call->head, line, size);
    AUTO_HEAD struct http_head head;
    int result = http_head_take(&call->head, false, &head);
    if (result < 0 || (result > 0 && http_is_encoded(&head)))
        call->flaw = "the service's response is malformed or compressed, so it cannot be masked";
    int fit = result > 0 && head.status == 206
                  ? masked_range_accept(&call->range, http_field(&head, "Content-Range"))
                  : 0;
    if (fit < 0)
        call->flaw = fit == -ERANGE ? RANGE_PAST_END : RANGE_MISFIT;
    call->flaw_status = fit == -ERANGE ? 416 : 0;
    return !call->flaw && (result == 0 || head.status < 200 || pass_head(call, &head)) ? size : 0;
}

static bool pass_body(struct call *call, const char *piece, size_t size, bool is_last) {
    AUTO_BUFFER struct buffer masked = {0}, output = {0};
    mask_apply(&call->mask, piece, size, is_last, &masked);
    masked_range_cut(&call->range, &masked);
    if (call->is_chunked)
        http_append_chunk(&output, masked.data, masked.size);
    else
        buffer_append(&output, masked.data, masked.size);
    if (is_last && call->is_chunked)
        buffer_printf(&output, HTTP_LAST_CHUNK);
    return send_to_guest(call, &output);
}

static void report(struct call *call, const char *operation) {
    packet_send(call->core, json_pack("{s:s, s:i, s:I}", "op", operation, "status",
                                      equal(operation, "result") ? call->status : 0, "bytes",
                                      (json_int_t)(call->received - call->reported)));
    call->reported = call->received;
    call->next_report = monotonic_now() + REPORT_PERIOD;
}

static size_t on_body(char *piece, size_t one, size_t size, void *userdata) {
    struct call *call = userdata;
    call->received += size;
    if (monotonic_now() >= call->next_report)
        report(call, "received");
    return call->status &&
                   call->received <= (uint64_t)json_get_integer(call->grant, "download_bytes") &&
                   pass_body(call, piece, size, false)
               ? size
               : 0;
}

/* The core closes its socket to end the call, as does its death. */
static int on_progress(void *userdata, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent) {
    return poll(&(struct pollfd){((const struct call *)userdata)->core, POLLIN}, 1, 0) != 0;
}

static struct curl_slist *fields_for(const struct call *call, const char *credential) {
    const char *header = json_get_string(call->grant, "header"),
               *prefix = json_get_string(call->grant, "prefix");
    AUTO_FREE char *value = format_string("%s%s%s", prefix, *prefix ? " " : "", credential);
    struct curl_slist *list = curl_slist_append(fields_add(NULL, header, value), "Expect:");
    const struct http_head *head = &call->request;
    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++)
        if (strcasecmp(field->name, header) != 0 && !http_is_hop_by_hop(field->name) &&
            !http_could_hide_secret(field->name) && !http_overrides_request(field->name) &&
            !http_name_is_among(
                field->name,
                " authorization cookie expect forwarded host x-forwarded-for x-forwarded-host "))
            list = fields_add(list, field->name, field->value);
    /* Or libcurl would call any body a form. */
    return http_field(head, "Content-Type") ? list : curl_slist_append(list, "Content-Type:");
}

static void call_service(struct call *call, const char *credential) {
    const char *method = call->request.method;
    CURL *curl = service_open(call->grant, json_get_string(call->grant, "url"));
    mask_add(&call->mask, credential, COVER);
    struct curl_slist *fields = fields_for(call, credential);
    AUTO_BUFFER struct buffer range = {0};
    if (masked_range_ask(&call->range, http_field(&call->request, "Range") ?: "", &call->mask,
                         &range))
        fields = fields_add(fields, "Range", range.data);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
    if (call->body.size > 0 || http_field(&call->request, "Content-Length")) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)call->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body.data ?: "");
    }
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)equal(method, "HEAD"));
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, call);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    call->next_report = monotonic_now() + REPORT_PERIOD;
    CURLcode code = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    curl_slist_free_all(fields);

    /* Before the guest has its end, and can ask what it has used. */
    report(call, "result");
    AUTO_FREE char *why =
        format_string("the service cannot be reached: %s", curl_easy_strerror(code));
    if (!call->status)
        refuse(call, call->flaw_status ?: 502, call->flaw ?: why);
    else if (code == CURLE_OK)
        pass_body(call, NULL, 0, true);
}

/* The first byte tells the agent that the connection is now the broker's. */
void call_serve(int guest, int core) {
    static struct call call;
    call = (struct call){guest, core};
    const char *credential = write_all(guest, "", 1) == 0 && read_request(&call) && get_grant(&call)
                                 ? get_credential(&call)
                                 : NULL;
    if (credential)
        call_service(&call, credential);
    http_head_free(&call.request);
    buffer_free(&call.input);
    buffer_free(&call.body);
    buffer_free(&call.head);
    mask_free(&call.mask);
    json_decref(call.grant);
    json_decref(call.token_answer);
}
