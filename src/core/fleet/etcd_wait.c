#include "core/fleet/etcd_wait.h"

#include "lib/wait.h"

json_t *etcd_await_call(const char *method, json_t *request, struct failure *failure) {
    struct future answered = {0};
    json_t *reply = NULL;
    etcd_call(method, request, future_set_json, &answered);
    future_take(&answered, &reply, failure);
    return reply;
}

json_t *etcd_await_transaction(json_t *conditions, json_t *then, json_t *otherwise,
                               struct failure *failure) {
    struct future answered = {0};
    json_t *reply = NULL;
    etcd_transact(conditions, then, otherwise, future_set_json, &answered);
    future_take(&answered, &reply, failure);
    return reply;
}

int64_t etcd_await_lease(uint64_t seconds, struct failure *failure) {
    AUTO_JSON json_t *reply =
        etcd_await_call("lease/grant", json_pack("{s:I}", "TTL", (json_int_t)seconds), failure);
    return reply ? etcd_number(reply, "ID") : failure->error;
}
