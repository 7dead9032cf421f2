#include "core/events/delivery.h"

#include "core/events/lifecycle.h"
#include "core/outbound/outbound.h"
#include "core/session/network/connector.h"
#include "core/tenant/webhook.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/digest.h"
#include "lib/metrics.h"
#include "lib/random.h"
#include "lib/rules.h"
#include "lib/text.h"

#define SECRET_PREFIX "whsec_"
#define JOBS_AT_ONCE 256
#define BATCH_MAX 50
#define FIRST_RETRY SECOND
#define LONGEST_RETRY (10 * MINUTE)
/* An event that is this old when it fails is given up. */
#define EVENT_LIFETIME (3 * DAY)

/* A webhook has one for as long as it may have something to be sent. */
struct delivery {
    struct link link;
    struct tenant *tenant;
    char *name;
    bool has_news;
    struct wait_queue resting;
    uint64_t failing_since;
    struct failure failure;
};

static struct link deliveries = LIST_INITIALIZER(deliveries);
static struct semaphore jobs;

json_t *webhook_secret_new(void) {
    struct digest key;
    AUTO_BUFFER struct buffer text = {0};
    random_bytes(&key, sizeof key);
    buffer_printf(&text, SECRET_PREFIX);
    append_base64(&text, &key, sizeof key);
    return json_string(text.data);
}

static json_t *sign(const json_t *webhook, const json_t *event) {
    AUTO_BUFFER struct buffer key = {0}, signature = {0};
    AUTO_FREE char *body = json_to_string(event), *time = format_string("%lu", wall_now() / SECOND);
    AUTO_FREE char *text = format_string("%s.%s.%s", json_get_string(event, "id"), time, body);
    struct digest secret = {0};
    struct hasher hasher;
    if (append_unbase64(&key, after_prefix(json_get_string(webhook, "secret") ?: "", SECRET_PREFIX)
                                  ?: ""))
        memcpy(&secret, key.data, MIN(key.size, sizeof secret));
    hasher_begin(&hasher, &secret);
    hasher_add(&hasher, text, strlen(text));
    const struct digest digest = hasher_end(&hasher);
    append_base64(&signature, &digest, sizeof digest);
    return json_pack("{s:s, s:{s:O, s:s, s:s+}}", "body", body, "headers", "webhook-id",
                     json_object_get(event, "id"), "webhook-timestamp", time, "webhook-signature",
                     "v1,", signature.data);
}

/* Returns how many of them, from the first on, the server has taken. */
WAITS static size_t post(struct delivery *delivery, const json_t *webhook, const json_t *events,
                         struct failure *failure) {
    const char *url = json_get_string(webhook, "url") ?: "";
    char host[HOST_CHARS_MAX + 1] = "";
    unsigned port = url_destination(url, host);
    AUTO_JSON json_t *answer = NULL;
    semaphore_take(&jobs, JOBS_AT_ONCE);
    int connection = connector_dial(delivery->tenant, host, port, failure);
    if (connection >= 0) {
        json_t *messages = json_array();
        for (size_t i = 0; i < json_array_size(events); i++)
            json_array_append_new(messages, sign(webhook, json_array_get(events, i)));
        outbound_run(
            json_pack("{s:s, s:s, s:o}", "op", "webhooks", "url", url, "messages", messages),
            connection, &answer, failure);
    }
    semaphore_give(&jobs);
    return MIN((size_t)json_get_integer(answer, "taken"), json_array_size(events));
}

static void record(const struct delivery *delivery, const char *kind, json_t *details) {
    json_object_set_new(details, "name", json_string(delivery->name));
    audit_record((struct audit_entry){kind, ACTOR_SYSTEM, delivery->tenant->name, NULL, details},
                 NULL, NULL);
}

static void note_failure(struct delivery *delivery, const struct failure *failure) {
    metric_add(METRIC_OUTBOUND_FAILURES, 1, "peer=\"%s\"", "webhook");
    if (!delivery->failing_since)
        record(delivery, "webhook.failed",
               json_pack("{s:o}", "error", json_repaired_string(failure->text)));
    delivery->failing_since = delivery->failing_since ?: wall_now();
    delivery->failure = *failure;
}

/* Of those from `first` on. Returns how many. */
static size_t drop_old(const struct delivery *delivery, const json_t *events, size_t first) {
    size_t end = first;
    for (uint64_t time;
         parse_time(json_get_string(json_array_get(events, end), "timestamp") ?: "", &time) &&
         time + EVENT_LIFETIME < cautious_now();)
        end++;
    if (end > first)
        record(delivery, "webhook.dropped", json_pack("{s:I}", "count", (json_int_t)(end - first)));
    return end - first;
}

/* Leaves in the page those that are to be sent now. */
static void choose_batch(const json_t *webhook, json_t *page) {
    json_t *events = json_object_get(page, "events"), *numbers = json_object_get(page, "numbers");
    const json_t *types = json_object_get(webhook, "types");
    for (size_t i = 0; i < json_array_size(events);) {
        if (i < BATCH_MAX &&
            (!types || json_lists(types, json_get_string(json_array_get(events, i), "type")))) {
            i++;
            continue;
        }
        if (i == BATCH_MAX)
            json_object_set(page, "mark", json_array_get(numbers, i - 1));
        json_array_remove(events, i);
        json_array_remove(numbers, i);
    }
}

/* Returns 1 if it has got on, zero if there was nothing, and -1 after a failure. */
WAITS static int deliver_some(struct delivery *delivery, json_t *given) {
    AUTO_JSON json_t *webhook = json_incref(given), *page = NULL;
    struct failure failure = {0};
    const int64_t after = json_get_integer(webhook, "delivered");
    if (lifecycle_read(
            (struct lifecycle_query){delivery->tenant, after, json_get_integer(webhook, "created")},
            &page, &failure) < 0)
        return -1;
    choose_batch(webhook, page);
    const json_t *events = json_object_get(page, "events");
    size_t count = json_array_size(events);
    size_t taken = count > 0 ? post(delivery, webhook, events, &failure) : 0;
    const json_t *current = json_object_get(delivery->tenant->webhooks, delivery->name);
    if (!json_equal(json_object_get(current, "created"), json_object_get(webhook, "created")) ||
        delivery->tenant->is_leaving)
        return 1;
    if (taken > 0)
        delivery->failing_since = 0;
    if (failure.error) {
        note_failure(delivery, &failure);
        taken += drop_old(delivery, events, taken);
    }
    int64_t mark =
        taken == count ? json_get_integer(page, "mark")
        : taken > 0
            ? json_integer_value(json_array_get(json_object_get(page, "numbers"), taken - 1))
            : after;
    if (mark != after)
        webhook_note_delivered(delivery->tenant, delivery->name, mark);
    return taken == count ? mark != after : taken > 0 && !failure.error ? 1 : -1;
}

WAITS static void run(void *userdata) {
    struct delivery *delivery = userdata;
    json_t *webhook;
    for (uint64_t retry = FIRST_RETRY;
         !delivery->tenant->is_leaving &&
         (webhook = json_object_get(delivery->tenant->webhooks, delivery->name));) {
        delivery->has_news = false;
        int result = deliver_some(delivery, webhook);
        if (result == 0 && !delivery->has_news)
            break;
        retry = delivery->failing_since ? retry : FIRST_RETRY;
        if (result < 0)
            retry = wait_queue_wait_for(&delivery->resting, retry) ? FIRST_RETRY
                                                                   : MIN(2 * retry, LONGEST_RETRY);
    }
    list_remove(&delivery->link);
    tenant_unref(delivery->tenant);
    free(delivery->name);
    free(delivery);
}

static struct delivery *find(const struct tenant *tenant, const char *name) {
    LIST_FOR_EACH (struct delivery, delivery, &deliveries, link)
        if (delivery->tenant == tenant && equal(delivery->name, name))
            return delivery;
    return NULL;
}

static void begin(struct tenant *tenant, const char *name) {
    struct delivery *delivery = find(tenant, name);
    if (delivery) {
        delivery->has_news = true;
        return;
    }
    delivery = NEW(struct delivery);
    *delivery = (struct delivery){.tenant = tenant_ref(tenant), .name = copy_string(name)};
    list_append(&deliveries, &delivery->link);
    task_start(run, delivery);
}

void deliveries_note_news(struct tenant *tenant) {
    const char *name;
    json_t *webhook;
    json_object_foreach (tenant->webhooks, name, webhook)
        begin(tenant, name);
}

void delivery_note_change(struct tenant *tenant, const char *name) {
    if (find(tenant, name))
        wait_queue_wake_all(&find(tenant, name)->resting);
    begin(tenant, name);
}

void deliveries_start(void) {
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        deliveries_note_news(tenant);
}

json_t *delivery_describe_trouble(const struct tenant *tenant, const char *name) {
    const struct delivery *delivery = find(tenant, name);
    return delivery && delivery->failing_since
               ? json_pack("{s:s, s:o}", "failing_since", format_time(delivery->failing_since).text,
                           "error", json_repaired_string(delivery->failure.text))
               : NULL;
}
