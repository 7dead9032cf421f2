/* What the operator decides about the store. A reload changes it in place. */
#pragma once

#include <stdbool.h>

struct store_settings {
    char *dir, *s3_url, *s3_region, *s3_credentials, *s3_ca_file, *master_key;
    bool lazy_restore;
    double prefetch_after_s, outage_pause_s;
};
