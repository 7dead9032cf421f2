/* What the operator decides about the network. A reload changes it in place. */
#pragma once

#include "core/session/network/presets.h"
#include "core/session/settings.h"

#define SCOPES_MAX 64
#define SCOPE_VAULT_PREFIX "vault:"

/* A service that the broker may call. Lists are words between spaces or commas. */
struct scope {
    char name[SECTION_NAME_CAPACITY];
    char *url, *methods, *paths;
    char *secret; /* TENANT/NAME, or SCOPE_VAULT_PREFIX and a reference */
    char *header, *prefix;
    char *token_url, *client_id, *oauth_scope;
};

struct egress_settings {
    char *exempt, *ca_file, *secrets_dir;
    char *pip_index, *npm_registry, *apt_mirror;
    char *preset_proxy;
    struct preset presets[PRESETS_MAX];
    size_t preset_count;
    struct scope scopes[SCOPES_MAX];
    size_t scope_count;
};

/* What follows from the settings, and the files that they name. */
struct egress_files {
    json_t *exempt;   /* host rules */
    json_t *presets;  /* as presets_read gives them */
    json_t *proxy;    /* the rule for preset_proxy, with its port; or NULL */
    json_t *internal; /* rules for all that the firewall lets through: exempt hosts, mirrors and the
                         proxy */
    json_t *own_roots; /* the text of ca_file, or NULL */
    json_t *all_roots; /* those and the system's */
    int roots;         /* the same, in a sealed file */
};

/* Checks the settings too. This blocks. */
int egress_files_read(const struct egress_settings *settings, struct egress_files *files,
                      struct failure *failure);
/* Both empty `files`. */
void egress_adopt(const struct egress_settings *settings, struct egress_files *files);
void egress_files_free(struct egress_files *files);

const struct egress_settings *egress_settings(void);
const struct egress_files *egress_files(void);

/* In any letter case. NULL if there is none. */
const struct scope *scope_find(const char *name);
/* Its "methods" and "paths". */
json_t *scope_limits(const struct scope *scope);
/* The rule for an http or https URL's host and port; NULL if it is no such URL. */
json_t *rule_of_url(const char *url);
