#include "core/http/v1/snapshots.h"

#include "core/http/server/auth.h"
#include "core/http/server/idempotency.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/session/snapshot.h"
#include "core/snapshot/index.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define TTL_DEFAULT_S (7.0 * 24 * 3600)

const struct field snapshot_fields[] = {
    {"kind", FIELD_CHOICE, .words = (const char *const[]){"workspace", "full", NULL}},
    {"ttl_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {0},
};

static void reply_taken(struct request *request, json_t *summary) {
    AUTO_FREE char *location = format_string("/v1/snapshots/%s", json_get_string(summary, "id"));
    reply_json(request, 201, json_incref(summary));
    reply_header(request, "Location", location);
}

static bool wants_full(const struct request *request) {
    return equal(json_get_string(request->body, "kind"), "full");
}

WAITS static void take(struct request *request, struct key_claim *claim, json_t *first_result) {
    const struct snapshot_order order = {request->token->id, wants_full(request),
                                         json_get_duration(request->body, "ttl_s"), claim,
                                         json_get_string(request->body, "name")};
    AUTO_JSON json_t *summary = json_incref(first_result);
    struct failure failure;
    if (summary || session_snapshot(request->session, &order, &summary, &failure) == 0)
        reply_taken(request, summary);
    else
        reply_problem(request, problem_from_operation(request, &failure));
    idempotency_release(claim);
}

void take_snapshot(struct request *request) {
    const struct bounded ttl = {"ttl_s", "ttl_s", TTL_DEFAULT_S,
                                .tenant_most =
                                    json_object_get(request->tenant->policy, "max_snapshot_ttl_s")};
    json_t *problem = policy_apply(request->tenant, &ttl, request->body, request->body);
    if (problem)
        reply_problem(request, problem);
    else if ((!wants_full(request) || require_capture(request, "a full snapshot")) &&
             spend_audit(request))
        key_take(request, take);
}

static json_t *describe_row(const json_t *row) {
    return json_get_parsed(row, "summary");
}

void list_snapshots(struct request *request) {
    struct page page;
    AUTO_JSON json_t *tenants = NULL, *rows = NULL;
    if (!query_page(request, &page) || !choose_listed_tenants(request, &tenants))
        return;
    const struct snapshot_filter filter = {tenants, query_string(request, "session"),
                                           query_string(request, "name"), page.after, page.fetch};
    if (AWAIT_OR_REFUSE(request, &rows, index_list, &filter))
        reply_page(request, rows, describe_row);
}

json_t *delete_snapshot(const char *actor, const char *tenant, const char *id) {
    struct failure failure;
    struct transaction *audit = transaction_new();
    audit_add(audit, (struct audit_entry){"snapshot.deleted", actor, tenant,
                                          .details = json_pack("{s:s}", "snapshot", id)});
    if (transaction_commit_and_wait(audit, NULL, &failure) < 0)
        return problem_from_host(&failure);
    if (storage_remove(tenant, SNAPSHOTS_FOLDER, id, &failure) < 0)
        return problem_from_store(&failure);
    struct transaction *transaction = transaction_new_durable();
    index_remove(id, transaction);
    if (transaction_commit_and_wait(transaction, NULL, &failure) < 0)
        return problem_from_host(&failure);
    shared_tell(&(struct shared_change){&snapshots_table, id});
    return NULL;
}

void serve_snapshot(struct request *request) {
    const char *id = lower_case(request->parameters[0]);
    AUTO_JSON json_t *rows = NULL;
    if (!AWAIT_OR_REFUSE(request, &rows, index_find, id))
        return;
    const json_t *row = json_array_get(rows, 0);
    struct tenant *tenant =
        row ? token_tenant(request->token, json_get_string(row, "tenant")) : NULL;
    if (!act_for(request, tenant))
        return;
    if (!tenant) {
        if (row)
            note_denial(request, "other-tenant", NULL);
        refuse(request, NOT_FOUND, "there is no snapshot \"%.80s\"", id);
    } else if (!equal(request->method, "DELETE")) {
        reply_json(request, 200, describe_row(row));
    } else {
        json_t *problem = delete_snapshot(request->token->id, json_get_string(row, "tenant"), id);
        if (problem)
            reply_problem(request, problem);
        else
            reply_empty(request, 204);
    }
}

json_t *shred_tenant(const struct tenant *tenant) {
    struct failure failure;
    if (storage_delete_key(tenant->name, &failure) < 0)
        return problem_from_store(&failure);
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->tenant == tenant && !session->sandbox)
            session_end(session, END_STORE_FAILED,
                        json_pack("{s:s}", "cause", "the tenant's key was deleted"));
    shared_tell(
        &(struct shared_change){&snapshots_table, "", json_pack("{s:s}", "tenant", tenant->name)});
    struct transaction *transaction = transaction_new_durable();
    index_remove_tenant(tenant->name, transaction);
    return transaction_commit_and_wait(transaction, NULL, &failure) < 0
               ? problem_from_host(&failure)
               : NULL;
}
