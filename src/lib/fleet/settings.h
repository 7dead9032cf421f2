/* What the operator decides about the fleet, and the secrets in the files that this names. */
#pragma once

#include "lib/config/values.h"
#include "lib/digest.h"
#include "lib/failure.h"
#include "lib/json.h"

#define ENDPOINTS_MAX 16
#define DEFAULT_TIER "standard"
#define TIER_NAME_MAX 40

struct fleet_settings {
    char *etcd, *name, *url, *zone, *tier;
    char *key, *ca_file, *etcd_certificate, *etcd_key;
    uint64_t lease_s, grace_s;
};

/* Their rows in a table of lib/config/ini_file.h, for settings that lie at that offset. */
// clang-format off
#define FLEET_KEY(at, name, ...) {"fleet", #name, (at) + offsetof(struct fleet_settings, name), __VA_ARGS__}
#define FLEET_KEYS(at) \
    FLEET_KEY(at, etcd, "", {VALUE_TEXT}), \
    FLEET_KEY(at, name, "mayfly", {VALUE_NAME, .most = 40}, .needs_restart = true), \
    FLEET_KEY(at, url, "", {VALUE_TEXT}, .needs_restart = true), \
    FLEET_KEY(at, zone, "default", {VALUE_NAME, .most = 40}, .needs_restart = true), \
    FLEET_KEY(at, tier, DEFAULT_TIER, {VALUE_NAME, .most = TIER_NAME_MAX}, .needs_restart = true), \
    FLEET_KEY(at, key, "", {VALUE_FILE}, .needs_restart = true), \
    FLEET_KEY(at, ca_file, "", {VALUE_FILE}), \
    FLEET_KEY(at, etcd_certificate, "", {VALUE_FILE}), \
    FLEET_KEY(at, etcd_key, "", {VALUE_FILE}), \
    FLEET_KEY(at, lease_s, "20", {VALUE_NUMBER, 3, 600}, .needs_restart = true), \
    FLEET_KEY(at, grace_s, "300", {VALUE_NUMBER, 0, 86400})
// clang-format on

struct fleet_files {
    struct digest key;
    struct buffer roots, certificate, private_key; /* PEM, or empty */
};

/* Checks the settings too. Whoever only watches the members needs no `key`. This blocks. */
int fleet_files_read(const struct fleet_settings *settings, bool is_member,
                     struct fleet_files *files, struct failure *failure);
void fleet_files_free(struct fleet_files *files);
/* Takes the files' contents. The key stays the first one. */
void fleet_adopt(const struct fleet_settings *settings, struct fleet_files *files);

const struct fleet_settings *fleet_settings(void);
const struct fleet_files *fleet_files(void);
bool fleet_is_on(void);
/* The URLs of etcd, as an array. */
const json_t *fleet_endpoints(void);

/* A secret that all members have, and that tells nothing of those for other purposes. */
struct digest fleet_secret(const char *purpose);
