/* What the operator decides about the fleet, and the secrets in the files that this names. */
#pragma once

#include "lib/digest.h"
#include "lib/failure.h"
#include "lib/json.h"

#define ENDPOINTS_MAX 16

struct fleet_settings {
    char *etcd, *name, *url, *zone, *tier;
    char *key, *ca_file, *etcd_certificate, *etcd_key;
    uint64_t lease_s, grace_s;
};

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

/* Text that only members can read or make, and that holds only under `name`. */
char *fleet_seal(const char *name, const json_t *value);
/* NULL if it is not such a text. */
json_t *fleet_unseal(const char *name, const char *sealed);
/* A secret that all members have, and that tells nothing of those for other purposes. */
struct digest fleet_secret(const char *purpose);
