/* What must hold of the table of a session's states, whatever is added to it. */
#include "core/session/states.h"
#include "support.h"

#define BIT(state) (1u << (state))
#define EVERY_STATE (BIT(SESSION_STATE_COUNT) - 1)

static unsigned reachable_from(enum session_state first) {
    unsigned reached = BIT(first);
    for (int round = 0; round < SESSION_STATE_COUNT; round++)
        for (int state = 0; state < SESSION_STATE_COUNT; state++)
            reached |= reached & BIT(state) ? session_states[state].next : 0;
    return reached;
}

static void a_new_session_can_reach_every_state(void **unused) {
    assert_int_equal(reachable_from(SESSION_STARTING), EVERY_STATE);
}

static void a_live_session_can_be_ended_at_once_and_can_run_again(void **unused) {
    for (int state = 0; state < SESSION_STATE_COUNT; state++) {
        if (session_states[state].claim == CLAIMS_NOTHING)
            continue;
        assert_true(session_states[state].next & BIT(SESSION_TERMINATING));
        assert_true(reachable_from(state) & BIT(SESSION_RUNNING));
    }
}

static void an_ended_session_never_comes_back(void **unused) {
    assert_int_equal(reachable_from(SESSION_TERMINATING),
                     BIT(SESSION_TERMINATING) | BIT(SESSION_TERMINATED));
    assert_int_equal(session_states[SESSION_TERMINATED].next, 0);
}

static void a_record_is_never_read_as_a_state_that_needs_an_operation_in_progress(void **unused) {
    for (int state = 0; state < SESSION_STATE_COUNT; state++) {
        enum session_state read = session_state_named(session_states[state].name);
        assert_in_range(read, SESSION_ASSIGNED, SESSION_TERMINATED);
        assert_int_equal(session_states[read].is_paused, session_states[state].is_paused);
    }
    assert_int_equal(session_state_named("PAUSED"), SESSION_PAUSED);
    assert_int_equal(session_state_named("pausing"), SESSION_STATE_COUNT);
}

UNIT_TESTS(TEST(a_new_session_can_reach_every_state),
           TEST(a_live_session_can_be_ended_at_once_and_can_run_again),
           TEST(an_ended_session_never_comes_back),
           TEST(a_record_is_never_read_as_a_state_that_needs_an_operation_in_progress))
