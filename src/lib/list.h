/* A circular, intrusive, doubly linked list. A zeroed link is in no list. */
#pragma once

#include <stdbool.h>

#include "lib/macros.h"

struct link {
    struct link *previous, *next;
};

#define LIST_INITIALIZER(head) \
    { &(head), &(head) }

static inline void list_init(struct link *head) {
    head->previous = head->next = head;
}

static inline bool list_is_empty(const struct link *head) {
    return head->next == head;
}

static inline void list_append(struct link *head, struct link *link) {
    *link = (struct link){.previous = head->previous, .next = head};
    head->previous->next = link;
    head->previous = link;
}

static inline void list_remove(struct link *link) {
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->previous = link->next = NULL;
}

/* Moves every item of `from` to the end of `to`. */
static inline void list_move_all(struct link *to, struct link *from) {
    if (list_is_empty(from))
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}

static inline void *list_item_after(const struct link *head, const struct link *link,
                                    size_t offset) {
    return link->next == head ? NULL : (char *)link->next - offset;
}

/* The first item, or NULL. */
#define LIST_FIRST(head, type, member) ((type *)list_item_after(head, head, offsetof(type, member)))

/* The item after `item`, or NULL. */
#define LIST_NEXT(head, item, member) \
    ((typeof(item))list_item_after(head, &(item)->member, offsetof(typeof(*(item)), member)))

/* The body may remove or free `item`, but no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration.
#define LIST_FOR_EACH(type, item, head, member)                            \
    for (type *item = LIST_FIRST(head, type, member), *item##_next = NULL; \
         item && (item##_next = LIST_NEXT(head, item, member), true); item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
