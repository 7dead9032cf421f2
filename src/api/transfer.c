#include "api/transfer.h"

#include "api/auth.h"
#include "api/problem.h"
#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "session/signs.h"

struct transfer {
    struct request *request; /* NULL if that has gone before the first record was written */
    json_t *operation;
    void (*then)(struct request *request, json_t *operation);
    bool is_waiting, has_begun, is_hashed;
    uint64_t bytes;
    struct hasher hasher;
};

static void release(struct transfer *transfer) {
    json_decref(transfer->operation);
    free(transfer);
}

static void on_audited(void *userdata, json_t *rows, const struct failure *failure) {
    struct transfer *transfer = userdata;
    struct request *request = transfer->request;
    transfer->is_waiting = false;
    transfer->has_begun = !failure;
    if (!request)
        release(transfer);
    else if (request_is_answered(request))
        return;
    else if (failure)
        reply_problem(request, problem_from_host(failure));
    else if (!session_is_live(request->session))
        reply_problem(request, problem_session_ended(request->session));
    else
        transfer->then(request, json_incref(transfer->operation));
}

void transfer_begin(struct request *request, const char *kind, json_t *operation,
                    void (*then)(struct request *request, json_t *operation)) {
    if (!spend_audit(request)) {
        json_decref(operation);
        return;
    }
    struct transfer *transfer = request->transfer = NEW(struct transfer);
    *transfer = (struct transfer){request, operation, then, .is_waiting = true};
    transfer->is_hashed = signs_have_hashes() && equal(kind, "file.upload");
    if (transfer->is_hashed)
        hasher_begin(&transfer->hasher, NULL);

    json_t *details = json_pack("{s:O, s:O*, s:s, s:s}", "path", json_object_get(operation, "path"),
                                "to", json_object_get(operation, "to"), "user",
                                json_get_string(operation, "user")
                                    ?: json_get_string(request->session->settings, "user"),
                                "request_id", request->id);
    audit_record(session_entry(request->session, kind, request->token->id, details), on_audited,
                 transfer);
}

void transfer_count(struct request *request, const char *data, size_t size) {
    struct transfer *transfer = request->transfer;
    if (!transfer)
        return;
    transfer->bytes += size;
    if (transfer->is_hashed)
        hasher_add(&transfer->hasher, data, size);
}

void transfer_end(struct request *request, unsigned status, bool is_whole) {
    struct transfer *transfer = request->transfer;
    if (!transfer)
        return;
    request->transfer = NULL;
    transfer->request = NULL;
    const char *sign = transfer->is_hashed
                           ? sign_of_hash(format_digest(hasher_end(&transfer->hasher)).text)
                           : NULL;
    if (sign)
        abuse_note_sign(request->session, sign, "upload");
    if (transfer->has_begun)
        audit_record(
            session_entry(request->session, "file.result", request->token->id,
                          json_pack("{s:O, s:i, s:b, s:I, s:s}", "path",
                                    json_object_get(transfer->operation, "path"), "status", status,
                                    "whole", is_whole, "bytes", (json_int_t)transfer->bytes,
                                    "request_id", request->id)),
            NULL, NULL);
    if (!transfer->is_waiting)
        release(transfer);
}
