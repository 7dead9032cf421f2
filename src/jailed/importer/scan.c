#include "jailed/importer/scan.h"

#include <fcntl.h>
#include <ftw.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC CAPITALS LOWER_CASE_AND_DIGITS
#define TOKEN ALPHANUMERIC "-_"
#define BASE64 ALPHANUMERIC "+/="
#define FILE_BYTES_MAX (16 * MIB)
#define LEAD_BYTES (4 * KIB)
#define PLACE_BYTES_MAX 300
/* Fewer different characters than this make a stand-in, such as a row of x. */
#define VARIETY_MIN 8

/* A prefix, then at least so many of the characters. */
static const struct pattern {
    const char *kind, *prefix, *characters;
    size_t least;
    const char *file; /* if it counts only where the path ends in this */
    const char *gap;  /* characters that may come between */
} patterns[] = {
    {"private key", "PRIVATE KEY-----", BASE64, 60, .gap = " \t\r\n\\n"},
    {"AWS access key", "AKIA", CAPITALS "234567", 16},
    {"GitHub token", "ghp_", ALPHANUMERIC, 36},
    {"GitHub token", "gho_", ALPHANUMERIC, 36},
    {"GitHub token", "ghs_", ALPHANUMERIC, 36},
    {"GitHub token", "github_pat_", TOKEN, 60},
    {"GitLab token", "glpat-", TOKEN, 20},
    {"Slack token", "xoxb-", TOKEN, 24},
    {"Slack token", "xoxp-", TOKEN, 24},
    {"Anthropic key", "sk-ant-", TOKEN, 32},
    {"OpenAI key", "sk-proj-", TOKEN, 32},
    {"Stripe key", "sk_live_", ALPHANUMERIC, 24},
    {"Google API key", "AIza", TOKEN, 35},
    {"npm token", "npm_", ALPHANUMERIC, 36},
    {"PyPI token", "pypi-AgE", TOKEN, 50},
    {"Hugging Face token", "hf_", ALPHANUMERIC, 34},
    {"AWS secret key", "aws_secret_access_key", BASE64, 40, .gap = " =\"'"},
    {"npm token", "_authToken", TOKEN, 8, "/.npmrc", " =\""},
    {"password", "password", TOKEN, 1, "/.netrc", " \t"},
    {"password", "password", TOKEN, 1, "/.pypirc", " =:"},
    {"password", "://", TOKEN, 1, "/.git-credentials"},
    {"registry login", "\"auth\"", BASE64, 8, "/.docker/config.json", " :\""},
};

static json_t *tree_findings;
static size_t tree_prefix;

static void add_finding(json_t *findings, const char *kind, const char *place) {
    if (json_array_size(findings) < FINDINGS_MAX)
        json_array_append_new(findings,
                              json_pack("{s:s, s:o}", "kind", kind, "place",
                                        json_repaired(place, MIN(strlen(place), PLACE_BYTES_MAX))));
}

static bool has_ending(const char *text, const char *ending) {
    return strlen(text) >= strlen(ending) && equal(text + strlen(text) - strlen(ending), ending);
}

static bool is_stand_in(const char *text, size_t size) {
    size_t variety = 0;
    for (size_t i = 0; i < size && variety < VARIETY_MIN; i++)
        variety += !memchr(text, text[i], i);
    return variety < VARIETY_MIN || memmem(text, size, "EXAMPLE", strlen("EXAMPLE"));
}

/* Within other base64, as of an embedded picture, a short prefix turns up by chance. */
static const char *find(const struct pattern *pattern, const char *text) {
    for (const char *found = text; (found = strstr(found, pattern->prefix)); found++) {
        if (!pattern->gap && !pattern->file && found > text && strchr(ALPHANUMERIC "+/", found[-1]))
            continue;
        const char *rest = found + strlen(pattern->prefix);
        rest += strspn(rest, pattern->gap ?: "");
        size_t size = strspn(rest, pattern->characters);
        if (size >= pattern->least && (pattern->file || !is_stand_in(rest, size)))
            return found;
    }
    return NULL;
}

void scan_text(const char *path, const char *text, json_t *findings) {
    for (const struct pattern *pattern = patterns; pattern < patterns + ARRAY_SIZE(patterns);
         pattern++) {
        const char *found =
            !pattern->file || has_ending(path, pattern->file) ? find(pattern, text) : NULL;
        if (!found)
            continue;
        size_t line = 1;
        for (const char *place = text; place < found; place++)
            line += *place == '\n';
        AUTO_FREE char *place = format_string("%s:%zu", path, line);
        add_finding(findings, pattern->kind, place);
    }
}

static const char *kind_of_variable(const char *name, const char *value) {
    static const char *const endings[] = {"secret",      "secret_key", "token",  "password",
                                          "passwd",      "api_key",    "apikey", "access_key",
                                          "private_key", "credentials"};
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (!patterns[i].file && find(&patterns[i], value))
            return patterns[i].kind;
    const char *authority = strstr(value, "://") ? strstr(value, "://") + strlen("://") : "";
    size_t login = strcspn(authority, "/@ ");
    if (authority[login] == '@' && memchr(authority, ':', login))
        return "password";
    AUTO_FREE char *folded = lower_case(copy_string(name));
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (has_ending(folded, endings[i]) && strlen(value) > strlen("false") && *value != '/')
            return "variable that is named like a secret";
    return NULL;
}

void scan_environment(json_t *env, json_t *findings) {
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        const char *kind = kind_of_variable(name, json_string_value(value) ?: "");
        AUTO_FREE char *place = format_string("env:%s", name);
        if (kind)
            add_finding(findings, kind, place);
    }
}

/* A file with a NUL is read only up to it: programs carry keys for their own self-tests. */
static int scan_file(const char *path, const struct stat *status, int type, struct FTW *place) {
    if (!S_ISREG(status->st_mode))
        return 0;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};
    if (fd < 0 || buffer_read(&text, fd, LEAD_BYTES) < 0 ||
        (!memchr(text.data, '\0', text.size) &&
         buffer_read(&text, fd, MIN((size_t)status->st_size, FILE_BYTES_MAX)) < 0))
        return -1;
    buffer_append(&text, "", 1);
    scan_text(path + tree_prefix, text.data, tree_findings);
    return 0;
}

int scan_tree(const char *folder, json_t *findings) {
    const int open_folders_max = 32;
    tree_findings = findings;
    tree_prefix = strlen(folder);
    return nftw(folder, scan_file, open_folders_max, FTW_PHYS);
}
