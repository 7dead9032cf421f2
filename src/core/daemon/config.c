#include "core/daemon/config.h"

#include <stdlib.h>

#include "core/session/pool.h"
#include "lib/allocate.h"

static const struct size standard_sizes[] = {
    {"tiny", 1, 512 * MIB},
    {"small", 2, GIB},
    {"medium", 2, 4 * GIB},
    {"large", 4, 8 * GIB},
};

void config_init(struct config *config) {
    *config = (struct config){0};
    ini_file_init(&config_schema, config);
    for (size_t i = 0; i < ARRAY_SIZE(standard_sizes); i++) {
        struct size *size =
            ini_file_member(config, &config_schema.families[0], standard_sizes[i].name);
        size->vcpus = standard_sizes[i].vcpus;
        size->memory_bytes = standard_sizes[i].memory_bytes;
    }
    for (size_t i = 0; standard_presets[i][0]; i++) {
        struct preset *preset =
            ini_file_member(config, &config_schema.families[1], standard_presets[i][0]);
        free(preset->hosts);
        preset->hosts = copy_string(standard_presets[i][1]);
    }
}

int config_check(const struct config *config, struct failure *failure) {
    const struct session_settings *sessions = &config->sessions;
    if (!size_find(sessions, sessions->default_size))
        return fail(failure, -EINVAL, "[sessions] default_size: there is no size \"%s\"",
                    sessions->default_size);
    if (!*config->tls_certificate != !*config->tls_key)
        return fail(failure, -EINVAL, "[tls]: set both certificate and key, or neither");
    return vault_check_settings(&config->vault, failure);
}

int config_check_images(const struct config *config, struct failure *failure) {
    if (!image_find(config->sessions.default_image))
        return fail(failure, -ENOENT, "[sessions] default_image: there is no \"%s\" in %s",
                    config->sessions.default_image, config->isolation.images_dir);
    return pools_check(&config->sessions, failure);
}
