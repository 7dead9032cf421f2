#include "core/session/operation.h"

#include "core/session/session.h"

static size_t count;

void errand_queue(struct errand *errand, struct session *session,
                  void (*begin)(struct errand *errand)) {
    bool is_first = list_is_empty(&session->errands);
    errand->session = session_ref(session);
    errand->begin = begin;
    list_append(&session->errands, &errand->link);
    count++;
    if (is_first)
        begin(errand);
}

static void on_turn(struct timer *timer) {
    struct errand *errand = CONTAINER_OF(timer, struct errand, timer);
    errand->begin(errand);
}

void errand_end(struct errand *errand) {
    list_remove(&errand->link);
    count--;
    struct errand *next = LIST_FIRST(&errand->session->errands, struct errand, link);
    if (next)
        timer_start(&next->timer, 0, on_turn);
    session_unref(errand->session);
}

bool errands_will_wake(const struct session *session) {
    LIST_FOR_EACH (struct errand, errand, &session->errands, link)
        if (errand->wakes)
            return true;
    return false;
}

size_t errands_count(void) {
    return count;
}
