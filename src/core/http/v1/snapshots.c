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
#include "services/storage/saving.h"

#define TTL_DEFAULT_S (7.0 * 24 * 3600)

const struct field snapshot_fields[] = {
    {"kind", FIELD_CHOICE, .words = (const char *const[]){"workspace", "full", NULL}},
    {"ttl_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {0},
};

struct pending_snapshot {
    struct request *request;
    struct key_claim *claim;
};

struct shredding {
    struct request *request;
    struct tenant *tenant;
    route_handler *then;
};

static void reply_taken(struct request *request, json_t *summary) {
    AUTO_FREE char *location = format_string("/v1/snapshots/%s", json_get_string(summary, "id"));
    reply_json(request, 201, json_incref(summary));
    reply_header(request, "Location", location);
}

static void on_taken(void *userdata, json_t *summary, const struct failure *failure) {
    AUTO_FREE struct pending_snapshot *pending = userdata;
    idempotency_release(pending->claim);
    if (failure)
        reply_problem(pending->request, problem_from_errand(pending->request, failure));
    else
        reply_taken(pending->request, summary);
}

static bool wants_full(const struct request *request) {
    return equal(json_get_string(request->body, "kind"), "full");
}

static void take(struct request *request, struct key_claim *claim, json_t *first_result) {
    if (first_result) {
        reply_taken(request, first_result);
    } else if (!session_is_live(request->session)) {
        idempotency_release(claim);
        reply_problem(request, problem_session_ended(request->session));
    } else {
        struct pending_snapshot *pending = NEW(struct pending_snapshot);
        *pending = (struct pending_snapshot){request, claim};
        session_snapshot(request->session,
                         &(struct snapshot_order){request->token->id, wants_full(request),
                                                  json_get_duration(request->body, "ttl_s"), claim,
                                                  json_get_string(request->body, "name")},
                         on_taken, pending);
    }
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

static void on_listed(void *request, json_t *rows, const struct failure *failure) {
    if (failure)
        reply_problem(request, problem_from_host(failure));
    else
        reply_page(request, rows, describe_row);
}

void list_snapshots(struct request *request) {
    struct page page;
    AUTO_JSON json_t *tenants = NULL;
    if (query_page(request, &page) && choose_listed_tenants(request, &tenants))
        index_list(&(struct snapshot_filter){tenants, query_string(request, "session"),
                                             query_string(request, "name"), page.after, page.fetch},
                   on_listed, request);
}

static void on_unlisted(void *userdata, json_t *rows, const struct failure *failure) {
    struct request *request = userdata;
    if (failure)
        reply_done(request, rows, failure);
    else
        shared_tell(&(struct shared_change){&snapshots_table, request->parameters[0]}, reply_done,
                    request);
}

static void on_removed(void *userdata, const struct failure *failure) {
    struct request *request = userdata;
    if (failure) {
        reply_problem(request, problem_from_store(failure));
        return;
    }
    struct transaction *transaction = transaction_new_durable();
    index_remove(request->parameters[0], transaction);
    transaction_commit(transaction, on_unlisted, request);
}

static void on_deletion_audited(void *userdata, json_t *rows, const struct failure *failure) {
    struct request *request = userdata;
    const struct tenant *tenant = request->state;
    if (failure)
        reply_problem(request, problem_from_host(failure));
    else
        store_remove(tenant->name, SNAPSHOTS_FOLDER, request->parameters[0], on_removed, request);
}

static void release_tenant(struct request *request) {
    tenant_unref(request->state);
}

static void on_found(void *userdata, json_t *rows, const struct failure *failure) {
    static const struct request_hooks hooks = {.closed = release_tenant};
    struct request *request = userdata;
    const json_t *row = json_array_get(rows, 0);
    struct tenant *tenant =
        row ? token_tenant(request->token, json_get_string(row, "tenant")) : NULL;
    if (failure) {
        reply_problem(request, problem_from_host(failure));
    } else if (!act_for(request, tenant)) {
        return;
    } else if (!tenant) {
        if (row)
            note_denial(request, "other-tenant", NULL);
        refuse(request, NOT_FOUND, "there is no snapshot \"%.80s\"", request->parameters[0]);
    } else if (!equal(request->method, "DELETE")) {
        reply_json(request, 200, describe_row(row));
    } else {
        request_hook(request, &hooks, tenant_ref(tenant));
        audit_record(
            (struct audit_entry){"snapshot.deleted", request->token->id, tenant->name,
                                 .details = json_pack("{s:s}", "snapshot", request->parameters[0])},
            on_deletion_audited, request);
    }
}

void serve_snapshot(struct request *request) {
    index_find(lower_case(request->parameters[0]), on_found, request);
}

static void on_forgotten(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct shredding *shredding = userdata;
    if (failure)
        reply_problem(shredding->request, problem_from_host(failure));
    else
        shredding->then(shredding->request);
    tenant_unref(shredding->tenant);
}

static void on_told(void *userdata, json_t *rows, const struct failure *failure) {
    struct shredding *shredding = userdata;
    struct transaction *transaction = transaction_new_durable();
    index_remove_tenant(shredding->tenant->name, transaction);
    transaction_commit(transaction, on_forgotten, shredding);
}

static void refuse_shredding(struct shredding *shredding, json_t *problem) {
    reply_problem(shredding->request, problem);
    tenant_unref(shredding->tenant);
    free(shredding);
}

static void on_shredded(void *userdata, const struct failure *failure) {
    struct shredding *shredding = userdata;
    if (failure) {
        refuse_shredding(shredding, problem_from_store(failure));
        return;
    }
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->tenant == shredding->tenant && !session->sandbox)
            session_end(session, END_STORE_FAILED,
                        json_pack("{s:s}", "cause", "the tenant's key was deleted"));
    shared_tell(&(struct shared_change){&snapshots_table, "",
                                        json_pack("{s:s}", "tenant", shredding->tenant->name)},
                on_told, shredding);
}

void shred_tenant(struct request *request, struct tenant *tenant, route_handler *then) {
    struct shredding *shredding = NEW(struct shredding);
    *shredding = (struct shredding){request, tenant_ref(tenant), then};
    store_shred(tenant->name, on_shredded, shredding);
}
