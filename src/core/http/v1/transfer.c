#include "core/http/v1/transfer.h"

#include <stdlib.h>

#include "core/http/server/auth.h"
#include "core/http/server/awake.h"
#include "core/http/server/problem.h"
#include "core/session/abuse.h"
#include "core/session/signatures.h"
#include "lib/allocate.h"
#include "lib/text.h"

struct transfer {
    struct request *request; /* NULL if that has gone before the first record was written */
    json_t *operation;
    void (*then)(struct request *request, json_t *operation);

    const char *kind;
    bool is_waiting, has_begun, is_hashed;
    uint64_t bytes;
    struct hasher hasher;
};

static void release(struct transfer *transfer) {
    json_decref(transfer->operation);
    free(transfer);
}

static json_t *describe_result(const struct request *request, const struct transfer *transfer) {
    return json_pack("{s:O, s:s}", "path", json_object_get(transfer->operation, "path"),
                     "request_id", request->id);
}

int transfers_recover(struct failure *failure) {
    AUTO_JSON json_t *rows = database_query_now("SELECT result FROM open_transfers", NULL, failure);
    if (!rows)
        return failure->error;
    struct transaction *transaction = transaction_new();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        AUTO_JSON json_t *result = json_get_parsed(json_array_get(rows, i), "result");
        json_object_set_new(result, "outcome", json_string("unknown"));
        audit_add(transaction,
                  (struct audit_entry){"file.result", json_get_string(result, "actor"),
                                       json_get_string(result, "tenant"),
                                       json_get_string(result, "session"), json_incref(result)});
    }
    transaction_add(transaction, "DELETE FROM open_transfers", json_array());
    transaction_commit(transaction, NULL, NULL);
    return 0;
}

WAITS static int record_start(const struct transfer *transfer, struct failure *failure) {
    const struct request *request = transfer->request;
    const json_t *operation = transfer->operation;
    json_t *details = json_pack("{s:O, s:O*, s:s, s:s}", "path", json_object_get(operation, "path"),
                                "to", json_object_get(operation, "to"), "user",
                                json_get_string(operation, "user")
                                    ?: json_get_string(request->session->settings, "user"),
                                "request_id", request->id);
    /* What the next daemon records, should this one die first. */
    json_t *result = describe_result(request, transfer);
    json_object_update_new(result, json_pack("{s:s, s:s, s:s}", "actor", request->token->id,
                                             "tenant", session_tenant_name(request->session),
                                             "session", request->session->id));
    struct transaction *transaction = transaction_new();
    audit_add(transaction,
              session_entry(request->session, transfer->kind, request->token->id, details));
    transaction_add(transaction, "INSERT OR REPLACE INTO open_transfers VALUES (?, ?)",
                    json_pack("[s, o]", request->id, result));
    return transaction_commit_and_wait(transaction, NULL, failure);
}

WAITS static void run(void *userdata) {
    struct transfer *transfer = userdata;
    struct failure failure;
    transfer->has_begun = record_start(transfer, &failure) == 0;
    /* A pause may have begun while the record was written. */
    AUTO_JSON json_t *problem = !transfer->has_begun ? problem_from_host(&failure)
                                : transfer->request  ? require_awake_unless_gone(&transfer->request)
                                                     : NULL;
    struct request *request = transfer->request;
    transfer->is_waiting = false;
    if (!request)
        release(transfer);
    else if (request_is_answered(request))
        return;
    else if (problem)
        reply_problem(request, json_incref(problem));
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
    *transfer = (struct transfer){request, operation, then, kind, .is_waiting = true};
    transfer->is_hashed = signatures_have_hashes() && equal(kind, "file.upload");
    if (transfer->is_hashed)
        hasher_begin(&transfer->hasher, NULL);

    task_start(run, transfer);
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
    const char *signature =
        transfer->is_hashed ? signature_of_hash(format_digest(hasher_end(&transfer->hasher)).text)
                            : NULL;
    if (signature)
        abuse_note_signature(request->session, signature, "upload");
    /* Its first record may still be on its way, and is then ahead of this one. */
    if (transfer->has_begun || transfer->is_waiting) {
        json_t *result = describe_result(request, transfer);
        json_object_update_new(result, json_pack("{s:i, s:b, s:I}", "status", status, "whole",
                                                 is_whole, "bytes", (json_int_t)transfer->bytes));
        struct transaction *transaction = transaction_new();
        audit_add(transaction,
                  session_entry(request->session, "file.result", request->token->id, result));
        transaction_add(transaction, "DELETE FROM open_transfers WHERE request = ?",
                        json_pack("[s]", request->id));
        transaction_commit(transaction, NULL, NULL);
    }
    if (!transfer->is_waiting)
        release(transfer);
}
