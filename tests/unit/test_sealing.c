#include <string.h>

#include "core/db/sealing.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "support.h"

static void a_secret_opens_only_whole_for_its_owner_and_with_its_key(void **unused) {
    struct failure failure;
    assert_int_equal(sealing_open("first.key", &failure), 0);
    AUTO_JSON json_t *secret = json_pack("{s:s}", "value", "hush");
    AUTO_JSON json_t *sealed = seal_secret(secret, "mine"), *again = seal_secret(secret, "mine");
    AUTO_FREE char *text = copy_string(json_string_value(sealed));

    assert_false(json_equal(sealed, again));
    assert_null(unseal_secret(text, "theirs"));
    for (size_t i = 0; i + 4 < strlen(text); i++) {
        AUTO_FREE char *damaged = copy_string(text);
        damaged[i] = damaged[i] == 'A' ? 'B' : 'A';
        assert_null(unseal_secret(damaged, "mine"));
        damaged[i] = '\0';
        assert_null(unseal_secret(damaged, "mine"));
    }
    assert_int_equal(sealing_open("second.key", &failure), 0);
    assert_null(unseal_secret(text, "mine"));
    assert_int_equal(sealing_open("first.key", &failure), 0);
    AUTO_JSON json_t *opened = unseal_secret(text, "mine");
    assert_true(json_equal(opened, secret));
}

UNIT_TESTS(TEST(a_secret_opens_only_whole_for_its_owner_and_with_its_key))
