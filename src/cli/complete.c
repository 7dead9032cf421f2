#include "cli/complete.h"

#include "cli/commands.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define PATIENCE_S 3

/* By what the help calls a value or a first argument. */
static const struct {
    const char *word, *path, *member;
} lists[] = {
    {"SESSION", "/v1/sessions", "id"},
    {"SNAPSHOT", "/v1/snapshots", "id"},
    {"IMAGE", "/v1/images", "name"},
    {"TENANT", "/v1/tenants", "name"},
};

static void offer(const char *word, const char *typed) {
    if (word && after_prefix(word, typed))
        puts(word);
}

static void offer_listed(const char *placeholder, const char *typed) {
    struct client client;
    struct failure unused;
    placeholder += *placeholder == '[';
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        if (!after_prefix(placeholder, lists[i].word) || client_open(&client, &unused) < 0)
            continue;
        alarm(PATIENCE_S);
        AUTO_JSON json_t *items = client_list_all(&client, lists[i].path, &unused);
        for (size_t j = 0; j < json_array_size(items); j++)
            offer(json_get_string(json_array_get(items, j), lists[i].member), typed);
    }
}

static void complete_argument(const struct verb *verb, const char *previous, const char *typed) {
    const char *placeholder = verb->synopsis;
    const struct flag *flag;
    for (size_t i = 0; (flag = verb_flag(verb, i)); i++) {
        AUTO_FREE char *spelling = format_string("--%s", flag->name);
        if (*typed == '-')
            offer(spelling, typed);
        if (flag->value && equal(previous, spelling))
            placeholder = flag->value;
    }
    if (*typed != '-')
        offer_listed(placeholder, typed);
}

void print_completions(int count, char **words) {
    const char *typed = count > 0 ? words[count - 1] : "";
    const struct verb *verb = count > 1 ? verb_find(words[0], NULL) : NULL;
    bool wants_name = verb && verb->name && count == 2 && *typed != '-';
    FOR_EACH_VERB (each) {
        if (count <= 1 && each == verb_find(each->command, NULL))
            offer(each->command, typed);
        if (wants_name && equal(each->command, verb->command))
            offer(each->name, typed);
    }
    if (verb && !wants_name)
        complete_argument(verb_find(words[0], words[1]) ?: verb, words[count - 2], typed);
}
