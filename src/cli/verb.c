#include "cli/verb.h"

#include <ctype.h>
#include <getopt.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define OPTIONS_MAX 40
/* getopt's value for the first flag: past every letter. */
#define FIRST_FLAG 256

const struct flag common_flags[] = {
    {"json", NULL, "Print JSON, one line for each item."},
    {"help", NULL, "Show this help.", 'h'},
    {0},
};

const struct flag *verb_flag(const struct verb *verb, size_t index) {
    for (size_t table = 0; table <= FLAG_TABLES_MAX; table++)
        for (const struct flag *flag = table < FLAG_TABLES_MAX ? verb->flags[table] : common_flags;
             flag && flag->name; flag++)
            if (index-- == 0)
                return flag;
    return NULL;
}

static void describe_flags(const struct verb *verb, struct option *options,
                           struct buffer *letters) {
    buffer_printf(letters, "+:");
    const struct flag *flag;
    for (int i = 0; i < OPTIONS_MAX - 1 && (flag = verb_flag(verb, i)); i++) {
        options[i] = (struct option){flag->name, flag->value != NULL, NULL, FIRST_FLAG + i};
        if (flag->letter)
            buffer_printf(letters, "%c%s", flag->letter, flag->value ? ":" : "");
    }
}

static const struct flag *flag_for(const struct verb *verb, int option) {
    const struct flag *flag;
    for (int i = 0;
         (flag = verb_flag(verb, i)) && option != FIRST_FLAG + i && option != flag->letter;)
        i++;
    return flag;
}

int verb_read_arguments(const struct verb *verb, int argc, char **argv,
                        struct invocation *invocation, struct failure *failure) {
    struct option options[OPTIONS_MAX] = {0};
    AUTO_BUFFER struct buffer letters = {0};
    describe_flags(verb, options, &letters);
    invocation->options = json_object();
    invocation->arguments = allocate(argc * sizeof *argv);
    int count = 0;
    for (bool has_options = true; optind < argc;) {
        int before = optind;
        int option = has_options ? getopt_long(argc, argv, letters.data, options, NULL) : -1;
        const struct flag *flag = option < 0 ? NULL : flag_for(verb, option);
        if (option >= 0 && !flag)
            return fail(failure, -EINVAL, "%.80s %s; see `mayfly %s --help`", argv[before],
                        option == ':' ? "needs a value" : "is not an option", verb->command);
        if (flag) {
            json_object_update_missing_new(invocation->options, json_pack("{s:[]}", flag->name));
            json_array_append_new(json_object_get(invocation->options, flag->name),
                                  json_repaired_string(flag->value ? optarg : ""));
        } else if (optind > before) {
            has_options = false; /* it has passed a "--" */
        } else {
            invocation->arguments[count++] = argv[optind++];
            has_options &= count != verb->program_at;
        }
    }
    invocation->wants_json = option_of(invocation, "json") != NULL;
    if (option_of(invocation, "help"))
        return 1;
    if (count < verb->least || count > verb->most)
        return fail(failure, -EINVAL, "expected: mayfly %s%s%s %s", verb->command,
                    verb->name ? " " : "", verb->name ?: "", verb->synopsis);
    return 0;
}

const char *option_of(const struct invocation *invocation, const char *name) {
    const json_t *values = json_object_get(invocation->options, name);
    return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

int option_number(const struct invocation *invocation, const char *name, uint64_t *value,
                  struct failure *failure) {
    const char *text = option_of(invocation, name);
    return !text || (parse_number(text, 10, value) && *value - 1 < INT32_MAX)
               ? 0
               : fail(failure, -EINVAL, "--%s takes a whole number above zero", name);
}

bool parse_duration(const char *text, uint64_t *ret_seconds) {
    static const char units[] = "dhms";
    static const uint64_t seconds_in[] = {86400, 3600, 60, 1};
    uint64_t total = 0;
    if (parse_number(text, 10, &total))
        text = "";
    for (const char *allowed = units; *text; allowed++, text++) {
        char *unit;
        uint64_t count = strtoull(text, &unit, 10);
        allowed = *unit ? strchr(allowed, tolower((unsigned char)*unit)) : NULL;
        if (!isdigit((unsigned char)*text) || !allowed || count > INT32_MAX)
            return false;
        total += count * seconds_in[allowed - units];
        text = unit;
    }
    *ret_seconds = total;
    return total > 0 && total <= INT32_MAX;
}

int option_seconds(const struct invocation *invocation, const char *name, uint64_t *seconds,
                   struct failure *failure) {
    const char *text = option_of(invocation, name);
    return !text || parse_duration(text, seconds)
               ? 0
               : fail(failure, -EINVAL, "--%s takes " DURATION_FORM, name);
}

json_t *option_pairs(const struct invocation *invocation, const char *name,
                     struct failure *failure) {
    const json_t *values = json_object_get(invocation->options, name);
    AUTO_JSON json_t *pairs = json_object();
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *pair = json_string_value(json_array_get(values, i)), *value = strchr(pair, '=');
        if (!value) {
            fail(failure, -EINVAL, "--%s takes NAME=VALUE", name);
            return NULL;
        }
        json_object_setn_new(pairs, pair, value - pair, json_string(value + 1));
    }
    return json_incref(pairs);
}

void options_to_query(const struct invocation *invocation, const char *names, struct buffer *path) {
    AUTO_FREE char *copy = copy_string(names);
    for (char *rest = copy, *name; (name = strsep(&rest, " "));) {
        const json_t *values = json_object_get(invocation->options, name);
        size_t count = json_array_size(values);
        for (size_t i = equal(name, "label") || count == 0 ? 0 : count - 1; i < count; i++) {
            buffer_printf(path, "%c%s=", strchr(path->data, '?') ? '&' : '?', name);
            append_escaped(path, json_string_value(json_array_get(values, i)));
        }
    }
}

int option_mebibytes(const struct invocation *invocation, const char *name, uint64_t *value,
                     struct failure *failure) {
    if (!option_of(invocation, name))
        return 0;
    AUTO_FREE char *text = lower_case(copy_string(option_of(invocation, name)));
    char *unit;
    double amount = strtod(text, &unit);
    AUTO_FREE char *word = format_string(" %s ", unit + strspn(unit, " "));
    amount *= strstr(" g gb gi gib ", word) ? KIB : !*unit || strstr(" m mb mi mib ", word);
    *value = amount >= 1 && amount <= INT32_MAX ? (uint64_t)amount : 0;
    return *value ? 0 : fail(failure, -EINVAL, "--%s takes a size such as 1536m or 16g", name);
}
