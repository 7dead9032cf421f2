/* Counting a session's traffic against its limits, and into the audit within its budget of records.
 */
#pragma once

#include "core/session/session.h"

void traffic_note_refusal(struct session *session, const char *host, unsigned port,
                          const char *reason);
/* A gateway's totals for one destination. */
void traffic_note_report(struct session *session, const char *host, unsigned port,
                         const json_t *totals);
/* A call to the broker, which shares the session's limits with its gateway. */
void traffic_note_call(struct session *session, const char *scope, unsigned calls, uint64_t sent,
                       uint64_t received);

/* What is left for its gateway to move. */
json_t *gateway_limits(const struct session *session);
/* Takes one connection from the session's rate. Returns how long it must wait. */
uint64_t traffic_take_connection(struct session *session);
/* Takes one record from the budget, if there is one. */
bool traffic_may_record(struct traffic *traffic);
/* All that the audit still lacks, for the session's end. */
void traffic_add_records(const struct session *session, struct transaction *transaction);
