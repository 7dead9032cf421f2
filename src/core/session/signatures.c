#include "core/session/signatures.h"

#include <ctype.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/rules.h"
#include "lib/text.h"

#define FILE_BYTES_MAX (16 * MIB)
#define HASH_DIGITS 64
#define NAME_CHARS_MAX 253
#define SEARCHED_BYTES_MAX 16384
#define BLANKS " \t\r"

static const char built_in[] =
    "bfgminer ccminer cgminer cpuminer ethminer gminer kdevtmpfsi lolminer minerd nanominer "
    "nbminer phoenixminer srbminer teamredminer xmr-stak xmrig "
    "2miners.com antpool.com c3pool.com ethermine.org f2pool.com flexpool.io hashvault.pro "
    "herominers.com hiveon.net kryptex.network minergate.com minexmr.com miningpoolhub.com "
    "monerohash.com moneroocean.stream nanopool.org nicehash.com poolin.com prohashing.com "
    "slushpool.com supportxmr.com unmineable.com viabtc.com woolypooly.com xmrpool.eu zpool.ca";

static const char built_in_sharing[] =
    "0x0.st bashupload.com catbox.moe dpaste.com file.io filebin.net gofile.io mega.nz paste.ee "
    "pastebin.com pixeldrain.com temp.sh termbin.com tmpfiles.org transfer.sh webhook.site "
    "wetransfer.com";

/* Four objects, "names", "hosts", "sharing" and "hashes", whose keys are the signatures. */
static json_t *current;

static bool add_signature(json_t *signatures, char *word, bool is_sharing) {
    size_t size = strlen(lower_case(word));
    const char *kind = size == HASH_DIGITS && has_only(word, "0123456789abcdef") ? "hashes"
                       : strchr(word, '.') ? (is_sharing ? "sharing" : "hosts")
                                           : "names";
    return size <= NAME_CHARS_MAX && isalnum((unsigned char)*word) &&
           has_only(word, LOWER_CASE_AND_DIGITS "-_.") &&
           json_object_set_new(json_object_get(signatures, kind), word, json_true()) == 0;
}

/* A line's first word is its signature, so the output of sha256sum will do. */
static int add_file(json_t *signatures, const char *path, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    int result = read_file(path, FILE_BYTES_MAX, &text);
    if (result < 0)
        return fail_because(failure, result, "[abuse] signs: cannot read %s", path);
    if (strlen(text.data) != text.size)
        return fail(failure, -EINVAL, "%s is not text in UTF-8", path);

    char *rest = (char *)after_prefix(text.data, "\xef\xbb\xbf") ?: text.data;
    for (int number = 1; rest; number++) {
        char *word = strsep(&rest, "\n");
        word += strspn(word, BLANKS);
        char *end = word + strcspn(word, BLANKS "#");
        bool is_sharing = strncasecmp(end + strspn(end, BLANKS), "sharing", strlen("sharing")) == 0;
        *end = '\0';
        if (*word && !add_signature(signatures, word, is_sharing))
            return fail(failure, -EINVAL, "%s:%d: expected a name, a domain or a SHA-256", path,
                        number);
    }
    return 0;
}

json_t *signatures_read(const char *path, struct failure *failure) {
    AUTO_JSON json_t *signatures =
        json_pack("{s:{}, s:{}, s:{}, s:{}}", "names", "hosts", "sharing", "hashes");
    AUTO_FREE char *words = copy_string(built_in), *sharing = copy_string(built_in_sharing);
    for (char *rest = words; rest;)
        add_signature(signatures, strsep(&rest, " "), false);
    for (char *rest = sharing; rest;)
        add_signature(signatures, strsep(&rest, " "), true);
    return *path && add_file(signatures, path, failure) < 0 ? NULL : json_incref(signatures);
}

void signatures_adopt(json_t *signatures) {
    json_decref(current);
    current = signatures;
}

static const char *look_up(const char *kind, const char *word) {
    return json_object_iter_key(json_object_iter_at(json_object_get(current, kind), word));
}

bool signatures_have_hashes(void) {
    return json_object_size(json_object_get(current, "hashes")) > 0;
}

const char *signature_of_hash(const char *sha256) {
    return look_up("hashes", sha256);
}

const char *signature_of_host(const char *host) {
    return domain_find(json_object_get(current, "hosts"), host);
}

const char *signature_of_sharing(const char *host) {
    return domain_find(json_object_get(current, "sharing"), host);
}

/* A version, a variant or an extension may follow the name: xmrig6, cpuminer-opt, xmrig.sh. */
const char *signature_of_program(const char *path) {
    char name[NAME_CHARS_MAX + 1];
    snprintf(name, sizeof name, "%s", basename(path));
    const char *signature = look_up("names", lower_case(name));
    for (size_t end = strlen(name); !signature && end-- > 1;) {
        if (strchr("-.0123456789", name[end])) {
            name[end] = '\0';
            signature = look_up("names", name);
        }
    }
    return signature;
}

static const char *signature_of_address(const char *argument) {
    static const char *const schemes[] = {"stratum+tcp://", "stratum+ssl://", "stratum+tls://",
                                          "stratum2+tcp://"};
    char text[2 * NAME_CHARS_MAX], *rest;
    snprintf(text, sizeof text, "%s", argument);
    lower_case(text);
    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
        if (strstr(text, schemes[i]))
            return schemes[i];
    const char *signature = NULL;
    for (char *word = strtok_r(text, "=/:@", &rest); word && !signature;
         word = strtok_r(NULL, "=/:@", &rest))
        signature = signature_of_host(word);
    return signature;
}

/* It runs what follows it. */
static bool is_runner(const char *word) {
    static const char *const runners[] = {"bash",  "env",  "exec",   "nice",    "node",
                                          "nohup", "perl", "python", "python3", "setsid",
                                          "sh",    "sudo", "time"};
    for (size_t i = 0; i < ARRAY_SIZE(runners); i++)
        if (equal(basename(word), runners[i]))
            return true;
    return strchr(word, '=') != NULL;
}

const char *signature_in_arguments(const json_t *arguments) {
    const char *signature = NULL;
    bool may_be_program = true;
    for (size_t i = 0; !signature && i < MIN(json_array_size(arguments), SEARCHED_BYTES_MAX / 16);
         i++) {
        const char *word = json_string_value(json_array_get(arguments, i)) ?: "";
        signature = (may_be_program && !strchr(word, '=') ? signature_of_program(word) : NULL)
                        ?: signature_of_address(word);
        may_be_program &= is_runner(word);
    }
    return signature;
}

const char *signature_in_command(const char *command) {
    AUTO_FREE char *text = format_string("%.*s", SEARCHED_BYTES_MAX, command);
    const char *signature = NULL;
    for (char *lines = text; lines && !signature;) {
        AUTO_JSON json_t *words = json_array();
        char *simple = strsep(&lines, ";&|(\n"), *rest;
        for (char *word = strtok_r(simple, BLANKS "'\")", &rest); word && *word != '#';
             word = strtok_r(NULL, BLANKS "'\")", &rest))
            json_array_append_new(words, json_string_nocheck(word));
        signature = signature_in_arguments(words);
    }
    return signature;
}
