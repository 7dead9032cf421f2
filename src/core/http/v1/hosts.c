#include "core/http/v1/hosts.h"

#include "core/db/audit.h"
#include "core/fleet/host.h"
#include "core/fleet/membership.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/sandbox/sandbox.h"
#include "core/tenant/token.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

static json_t *describe_row(const json_t *row) {
    return json_incref(json_object_get(row, "host"));
}

static void reply_members(struct request *request, const struct link *all) {
    AUTO_JSON json_t *rows = json_array();
    struct page page;
    json_int_t number = 0;
    if (!query_page(request, &page))
        return;
    LIST_FOR_EACH (struct member, member, all, link)
        if ((uint64_t)++number > page.after && json_array_size(rows) < page.fetch)
            json_array_append_new(
                rows, json_pack("{s:I, s:o}", "number", number, "host", member_describe(member)));
    reply_page(request, rows, describe_row);
}

static void reply_self(struct request *request) {
    AUTO_JSON json_t *record = host_record(), *report = host_report();
    struct member self = {.record = record, .report = report};
    struct link alone = LIST_INITIALIZER(alone);
    snprintf(self.name, sizeof self.name, "%s", isolation_settings()->host);
    list_append(&alone, &self.link);
    reply_members(request, &alone);
}

void list_hosts(struct request *request) {
    if (!fleet_is_on())
        reply_self(request);
    else if (members_are_known())
        reply_members(request, members_all());
    else
        refuse(request, FLEET_UNAVAILABLE, "this host has not yet reached etcd");
}

WAITS static void forget(struct request *request, const char *name) {
    AUTO_JSON json_t *reply = NULL;
    if (!AWAIT_OR_REFUSE(request, &reply, membership_forget, name))
        return;
    if (json_get_bool(reply, "succeeded"))
        audit_record((struct audit_entry){"host.forgotten", request->token->id,
                                          .details = json_pack("{s:s}", "name", name)},
                     reply_done, request);
    else
        refuse(request, INVALID_STATE, "the host has come back meanwhile");
}

void forget_host(struct request *request) {
    const struct member *member = member_find(lower_case(request->parameters[0]));
    if (!member)
        refuse(request, NOT_FOUND, "no fleet has a host \"%.80s\"", request->parameters[0]);
    else if (member->state != MEMBER_LOST)
        refuse(request, INVALID_STATE, "%s is not lost. Drain it and stop it first", member->name);
    else
        forget(request, request->parameters[0]);
}
