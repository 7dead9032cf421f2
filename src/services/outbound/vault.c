/* Reading one field of a secret from OpenBao or Vault. No failure has any text of the server's. */
#include "lib/curl/fetch.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"
#include "services/outbound/jobs.h"

#define TIMEOUT_S 5L
#define ANSWER_BYTES_MAX (2 * MIB)

static int check_status(int status, struct failure *failure) {
    if (status == 403)
        return fail(failure, -ENODATA, "its token has expired, or may not read that path");
    if (status == 404)
        return fail(failure, -ENODATA,
                    "it has no such secret. In version 2 of the KV engine, a path has /data/ "
                    "after the mount");
    if (status == 503)
        return fail(failure, -EIO, "it is sealed, or has no leader");
    return status == 200 ? 0 : status < 0 ? status : fail(failure, -EIO, "it answers %d", status);
}

/* Version 2 of the KV engine has the fields one level down. */
static json_t *fields_of(const json_t *answer) {
    json_t *data = json_object_get(answer, "data");
    return json_is_object(json_object_get(data, "metadata")) ? json_object_get(data, "data") : data;
}

int read_vault(const struct job_order *order, struct failure *failure) {
    const json_t *job = order->job;
    const char *space = json_get_string(job, "namespace"), *field = json_get_string(job, "field");
    AUTO_FETCH CURL *curl = fetch_open(json_get_string(job, "url"), json_get_string(job, "roots"));
    AUTO_FIELDS struct curl_slist *headers = fields_add(NULL, "X-Vault-Request", "true");
    AUTO_BUFFER struct buffer text = {0};
    if (json_get_string(job, "token"))
        headers = fields_add(headers, "X-Vault-Token", json_get_string(job, "token"));
    if (space && *space)
        headers = fields_add(headers, "X-Vault-Namespace", space);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (check_status(fetch_run(curl, TIMEOUT_S, &text, ANSWER_BYTES_MAX, failure), failure) < 0)
        return failure->error;

    AUTO_JSON json_t *answer = json_loadb(text.data ?: "", text.size, 0, NULL);
    json_t *fields = fields_of(answer);
    if (!json_is_object(fields))
        return fail(failure, -EIO, "its answer is not a secret");
    if (!field && json_object_size(fields) != 1)
        return fail(failure, -ENODATA, "the secret has %zu fields; name one, as PATH#FIELD",
                    json_object_size(fields));
    json_t *value =
        field ? json_object_get(fields, field) : json_object_iter_value(json_object_iter(fields));
    if (!json_is_string(value) || json_string_length(value) > 2 * (size_t)SECRET_BYTES_MAX)
        return fail(failure, -ENODATA, "the secret has no such field with text of up to %d bytes",
                    SECRET_BYTES_MAX);
    return json_object_set(order->answer, "value", value);
}
