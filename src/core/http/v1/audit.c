#include "core/http/v1/audit.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* An admin can also search for a tenant that has been deleted. A tenant sees nothing of an earlier
 * one with its name. */
static bool confine(struct request *request, struct audit_filter *filter) {
    if (request->token->role == ROLE_ADMIN)
        return true;
    const struct tenant *tenant = choose_tenant(request, filter->tenant);
    if (!tenant)
        return false;
    filter->tenant = tenant->name;
    filter->after = MAX(filter->after, tenant->audit_start);
    return true;
}

static char *folded(const struct request *request, const char *name) {
    const char *value = query_string(request, name);
    return value ? lower_case(copy_string(value)) : NULL;
}

/* The refusal lists those that begin as it does. */
static bool check_kind(struct request *request, const char *kind) {
    AUTO_BUFFER struct buffer alike = {0};
    for (const char *const *known = audit_kinds; kind && *known; known++) {
        if (equal(kind, *known))
            return true;
        if (strncmp(kind, *known, strlen("ex")) == 0)
            buffer_printf(&alike, "%s%s", alike.size ? ", " : "; there are ", *known);
    }
    if (kind)
        refuse(request, INVALID_REQUEST, "\"kind\": no record is of the kind \"%.80s\"%s", kind,
               alike.data ?: "");
    return !kind;
}

void search_audit(struct request *request) {
    struct page page;
    if (!query_page(request, &page))
        return;
    AUTO_FREE char *tenant = folded(request, "tenant"), *kind = folded(request, "kind");
    AUTO_FREE char *destination = folded(request, "destination"),
                   *host = folded(request, "destination");
    char *port = host ? strrchr(host, ':') : NULL;
    if (port)
        *port = '\0';
    struct audit_filter filter = {query_string(request, "session"),
                                  tenant,
                                  kind,
                                  host,
                                  port ? destination : NULL,
                                  .after = page.is_newest_first ? 0 : page.after,
                                  .before = page.is_newest_first ? page.after : 0,
                                  .limit = page.fetch};

    AUTO_JSON json_t *rows = NULL;
    const char *since = query_string(request, "since");
    if (since && !parse_time(since, &filter.since))
        refuse(request, INVALID_REQUEST,
               "\"since\" must be a time such as 2030-01-31T12:00:00Z, or a date");
    else if (check_kind(request, kind) && confine(request, &filter) &&
             AWAIT_OR_REFUSE(request, &rows, audit_search, &filter))
        reply_page(request, rows, audit_describe);
}
