/* What the operator decides about snapshots, and the secrets in the files that this names. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/digest.h"
#include "lib/failure.h"
#include "services/storage/credentials.h"

#define MASTER_KEYS_MAX 16

struct store_settings {
    char *dir, *s3_url, *s3_region, *s3_credentials, *s3_ca_file, *master_key;
    bool lazy_restore;
    double prefetch_after_s, outage_pause_s;
};

struct store_secrets {
    struct digest master_keys[MASTER_KEYS_MAX]; /* the first is the current one */
    size_t master_key_count;
    char credentials_file[PATH_MAX]; /* empty if the settings name none */
    struct credentials credentials;  /* as it was then */
};

/* Checks the settings too. These two block. */
int store_secrets_read(const struct store_settings *settings, struct store_secrets *secrets,
                       struct failure *failure);
/* Where the settings name no master key: the one in the state folder, which a start makes. */
int store_add_own_key(struct store_secrets *secrets, bool is_start, struct failure *failure);
void store_adopt(const struct store_settings *settings, const struct store_secrets *secrets);

/* Other threads may read only the store's place, which no reload changes. */
const struct store_settings *store_settings(void);
/* A copy, for any thread. */
void store_secrets(struct store_secrets *ret_secrets);
