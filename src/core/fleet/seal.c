#include "core/fleet/seal.h"

#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/envelope.h"
#include "lib/fleet/settings.h"

#define VALUE_BYTES_MAX (16 * MIB)

static struct store_key sealing_key(void) {
    struct digest secret = fleet_secret("sealing");
    return store_key_of(&secret);
}

char *fleet_seal(const char *name, const json_t *value) {
    AUTO_BUFFER struct buffer plain = {0}, sealed = {0}, text = {0};
    struct store_key key = sealing_key();
    json_append(&plain, value);
    envelope_seal(&key, name, plain.data, plain.size, &sealed);
    append_base64(&text, sealed.data, sealed.size);
    return copy_string(text.data);
}

json_t *fleet_unseal(const char *name, const char *text) {
    AUTO_BUFFER struct buffer plain = {0}, sealed = {0};
    struct store_key key = sealing_key();
    struct failure unused;
    return text && append_unbase64(&sealed, text) &&
                   envelope_open(&key, name, &sealed, VALUE_BYTES_MAX, &plain, &unused) == 0
               ? json_loadb(plain.data, plain.size, 0, NULL)
               : NULL;
}
