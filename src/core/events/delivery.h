/* Sending this host's events to tenants' webhooks, signed as Standard Webhooks has it. Each webhook
 * gets them in order, and at least once. */
#pragma once

#include "core/tenant/tenant.h"

/* Takes up what the last daemon has left undelivered. */
void deliveries_start(void);
void deliveries_note_news(struct tenant *tenant);
/* One that waits to try again does so at once. */
void delivery_note_change(struct tenant *tenant, const char *name);

/* An object with "failing_since" and "error"; or NULL if it is not failing. */
json_t *delivery_describe_trouble(const struct tenant *tenant, const char *name);

/* A new one: whsec_, and its bytes in base64. */
json_t *webhook_secret_new(void);
