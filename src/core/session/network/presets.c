#include "core/session/network/presets.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/rules.h"
#include "lib/text.h"

const char *const standard_presets[][2] = {
    {"alpine", "dl-cdn.alpinelinux.org"},
    {"cran", "cloud.r-project.org cran.r-project.org"},
    {"crates", "crates.io index.crates.io static.crates.io static.rust-lang.org"},
    {"debian", "deb.debian.org security.debian.org"},
    {"docker", "registry-1.docker.io auth.docker.io production.cloudflare.docker.com "
               "production.cloudfront.docker.com "
               "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com"},
    {"github", "github.com api.github.com codeload.github.com raw.githubusercontent.com "
               "objects.githubusercontent.com release-assets.githubusercontent.com"},
    {"go", "proxy.golang.org sum.golang.org"},
    {"maven", "repo.maven.apache.org repo1.maven.org"},
    {"npm", "registry.npmjs.org registry.yarnpkg.com"},
    {"pypi", "pypi.org files.pythonhosted.org"},
    {"rubygems", "rubygems.org index.rubygems.org"},
    {"ubuntu", "archive.ubuntu.com security.ubuntu.com"},
    {0},
};

/* A proxy or a mirror would be asked for any name, even an internal one. */
static bool has_every_host(const json_t *rules) {
    return host_rules_match(rules, "*", ANY_PORT) != NULL;
}

static json_t *read_preset(const struct preset *preset, struct failure *failure) {
    AUTO_JSON json_t *written = words_of(preset->hosts),
                     *hosts = host_rules_parse(written, failure);
    AUTO_FREE char *mirror = copy_string(preset->mirror);
    if (!hosts)
        return NULL;
    if (json_array_size(hosts) == 0 || has_every_host(hosts))
        fail(failure, -EINVAL, "hosts must name at least one, and may not have a lone *");
    else if (*mirror && !host_make_plain(mirror))
        fail(failure, -EINVAL, "mirror is a host's name or address, with no scheme, port or path");
    else
        return json_pack("{s:O, s:s*}", "hosts", hosts, "mirror", *mirror ? mirror : NULL);
    return NULL;
}

json_t *presets_read(const struct preset *presets, size_t count, struct failure *failure) {
    AUTO_JSON json_t *all = json_object();
    for (const struct preset *preset = presets; preset < presets + count; preset++) {
        AUTO_FREE char *name = lower_case(copy_string(preset->name)),
                       *section = format_string("[preset.%s]", name);
        if (json_object_set_new(all, name, read_preset(preset, failure)) < 0) {
            fail_within(failure, section);
            return NULL;
        }
    }
    return json_incref(all);
}

static void fail_unknown(json_t *presets, const char *name, struct failure *failure) {
    AUTO_BUFFER struct buffer known = {0};
    const char *other;
    json_t *preset;
    json_object_foreach (presets, other, preset)
        buffer_printf(&known, " @%s", other);
    fail(failure, -EINVAL, "there is no preset @%.40s; this host has%s", name,
         known.data ?: " none");
}

json_t *presets_expand(json_t *presets, const json_t *written, struct failure *failure) {
    AUTO_JSON json_t *expanded = json_array();
    for (size_t i = 0; i < json_array_size(written); i++) {
        const char *text = json_string_value(json_array_get(written, i)) ?: "";
        text += strspn(text, " \t");
        if (*text != PRESET_MARK) {
            json_array_append(expanded, json_array_get(written, i));
            continue;
        }
        AUTO_FREE char *name = lower_case(copy_string(text + 1));
        for (size_t end = strlen(name); end > 0 && strchr(" \t\r\n", name[end - 1]);)
            name[--end] = '\0';
        if (json_array_extend(expanded, json_object_get(json_object_get(presets, name), "hosts")) <
            0) {
            fail_unknown(presets, name, failure);
            return NULL;
        }
    }
    return json_incref(expanded);
}

const json_t *preset_of(json_t *presets, const char *host, unsigned port) {
    const json_t *found = NULL;
    const char *name;
    json_t *preset;
    json_object_foreach (presets, name, preset)
        if (!json_object_get(found, "mirror") &&
            host_rules_match(json_object_get(preset, "hosts"), host, port))
            found = preset;
    return found;
}
