#include "core/outbound/vault.h"

#include "core/outbound/outbound.h"
#include "core/tenant/secret.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/rules.h"
#include "lib/text.h"

#define FETCHES_AT_ONCE 16
/* A failure stands for this long, so that a crowd of callers does not ask one after the other. */
#define FAILURE_LIFETIME SECOND
#define UNUSED_PERIODS 3
#define PATH_CHARS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./@+=:~"

struct entry {
    struct link link;
    char *reference;
    json_t *value;
    bool has_answer;
    struct failure failure; /* of the last fetch */
    uint64_t fetched_at, wanted_at;
    struct semaphore fetching;
};

static const struct vault_settings *settings;
static void (*on_changed)(const char *reference);
static struct link entries = LIST_INITIALIZER(entries);
static struct semaphore fetches;

int vault_check_settings(const struct vault_settings *given, struct failure *failure) {
    return !*given->url || url_is_confidential(given->url)
               ? 0
               : fail(failure, -EINVAL, "[vault] url: it must be https, or http on loopback");
}

void vault_configure(const struct vault_settings *given, void (*changed)(const char *reference)) {
    settings = given;
    on_changed = changed;
}

uint64_t vault_refresh_period(void) {
    return settings->refresh_s * SECOND;
}

const char *vault_reference_flaw(const char *reference) {
    size_t size = strspn(reference, PATH_CHARS);
    return size == 0 || *reference == '/' || strlen(reference) > VAULT_REFERENCE_MAX ||
                   strstr(reference, "..") ||
                   (reference[size] && (reference[size] != '#' || !reference[size + 1]))
               ? "a secret in the vault is named as PATH#FIELD, such as secret/data/search#key"
               : NULL;
}

static struct entry *find(const char *reference) {
    LIST_FOR_EACH (struct entry, entry, &entries, link)
        if (equal(entry->reference, reference))
            return entry;
    return NULL;
}

/* Its agent may replace the token at any time. */
static int add_token(void *job, struct failure *failure) {
    const char *path = json_get_string(job, "token_file");
    AUTO_FREE char *token = NULL;
    int result = *path ? read_first_line(path, &token) : 0;
    if (result < 0) {
        fail_because(failure, result, "cannot read [vault] token_file");
        return -ENOLINK;
    }
    json_object_set_new(job, "token", json_string(token));
    return 0;
}

WAITS static int read_value(const char *reference, json_t **ret_value, struct failure *failure) {
    if (!*settings->url)
        return fail(failure, -ENODATA, "this host's config has no [vault] url");
    const char *url = settings->url, *field = strchr(reference, '#');
    AUTO_JSON json_t *answer = NULL;
    AUTO_JSON json_t *job =
        json_pack("{s:s, s:o, s:s*, s:s, s:s}", "op", "vault", "url",
                  json_sprintf("%s%sv1/%.*s", url, url[strlen(url) - 1] == '/' ? "" : "/",
                               (int)strcspn(reference, "#"), reference),
                  "field", field ? field + 1 : NULL, "namespace", settings->namespace, "token_file",
                  settings->token_file);
    if (task_offload(submit_long_job, add_token, job, failure) < 0 ||
        outbound_run(json_incref(job), -1, &answer, failure) < 0)
        return failure->error;
    const json_t *value = json_object_get(answer, "value");
    *ret_value =
        secret_value_of(json_string_value(value) ?: "", json_string_length(value), failure);
    return *ret_value ? 0 : (failure->error = -ENODATA);
}

/* In a task of its own, since the end of the session that asks must not count as the vault's. */
WAITS static void refresh(void *userdata, size_t unused) {
    struct entry *entry = userdata;
    struct failure failure = {0};
    json_t *value = NULL;
    semaphore_take(&fetches, FETCHES_AT_ONCE);
    int result = read_value(entry->reference, &value, &failure);
    semaphore_give(&fetches);
    AUTO_FREE char *opening =
        format_string("the vault %s %.200s", result == -ENODATA ? "refuses" : "is unavailable for",
                      entry->reference);
    if (result < 0) {
        fail_within(&failure, opening);
        metric_add(METRIC_OUTBOUND_FAILURES, 1, "peer=\"%s\"", "vault");
    }
    if (result < 0 && result != entry->failure.error)
        log_warning("%s", failure.text);
    entry->failure = failure;
    entry->fetched_at = monotonic_now();
    if (result < 0 && result != -ENODATA)
        return;
    bool has_changed =
        !entry->has_answer || !json_equal(value ?: json_null(), entry->value ?: json_null());
    json_decref(entry->value);
    entry->value = value;
    entry->has_answer = true;
    if (has_changed)
        on_changed(entry->reference);
}

int vault_fetch(const char *reference, uint64_t age_max, struct failure *failure) {
    struct entry *entry = find(reference);
    if (!entry) {
        entry = NEW(struct entry);
        entry->reference = copy_string(reference);
        list_append(&entries, &entry->link);
    }
    uint64_t began = entry->wanted_at = monotonic_now();
    semaphore_take(&entry->fetching, 1);
    if (entry->failure.error)
        age_max = MIN(age_max, FAILURE_LIFETIME);
    if (!entry->fetched_at || entry->fetched_at + age_max < began)
        tasks_for_each(1, refresh, entry);
    entry->wanted_at = monotonic_now();
    semaphore_give(&entry->fetching);
    if (entry->failure.error)
        *failure = entry->failure;
    return task_check(failure) ?: entry->failure.error;
}

const char *vault_value(const char *reference) {
    const struct entry *entry = find(reference);
    return entry ? json_string_value(entry->value) : NULL;
}

bool vault_has_answered(const char *reference) {
    const struct entry *entry = find(reference);
    return entry && entry->has_answer;
}

void vault_forget_unused(void) {
    LIST_FOR_EACH (struct entry, entry, &entries, link) {
        if (entry->fetching.taken > 0 ||
            monotonic_now() - entry->wanted_at < UNUSED_PERIODS * vault_refresh_period())
            continue;
        list_remove(&entry->link);
        json_decref(entry->value);
        free(entry->reference);
        free(entry);
    }
}
