#include "core/session/start_queue.h"

#include "core/sandbox/sandbox.h"

static struct link waiting = LIST_INITIALIZER(waiting);
static struct timer timer;
static unsigned under_way;

static struct turn *next_turn(void) {
    struct turn *best = NULL;
    LIST_FOR_EACH (struct turn, turn, &waiting, link)
        if (!best || turn->tenant->starts < best->tenant->starts)
            best = turn;
    return best && (best->tenant->starts == 0 || under_way < sandbox_starts_at_once()) ? best
                                                                                       : NULL;
}

static void give_turns(struct timer *unused) {
    for (struct turn *turn; (turn = next_turn());) {
        list_remove(&turn->link);
        under_way++;
        turn->tenant->starts++;
        turn->begin(turn);
    }
}

void turn_wait(struct turn *turn) {
    list_append(&waiting, &turn->link);
    give_turns(NULL);
}

void turn_end(struct turn *turn) {
    under_way--;
    turn->tenant->starts--;
    if (!list_is_empty(&waiting))
        timer_start(&timer, 0, give_turns);
}
