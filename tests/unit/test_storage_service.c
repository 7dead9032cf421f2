/* What mayfly-storage takes from the core, which may have been taken over. */
#include <pthread.h>
#include <sys/socket.h>

#include "lib/json.h"
#include "lib/rpc.h"
#include "services/storage/service.h"
#include "services/storage/startup.h"
#include "support.h"

static void *serve(void *socket) {
    service_run(*(int *)socket);
    return NULL;
}

/* The reply's error. */
static int ask(int service, const char *request) {
    int ends[2];
    AUTO_JSON json_t *reply = NULL;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(message_send(service, "", 1, &(struct message_fds){{ends[1]}, 1}), 0);
    assert_int_equal(rpc_send(ends[0], json_loads(request, 0, NULL), NULL), 0);
    assert_int_equal(rpc_receive(ends[0], &reply, NULL), 0);
    close(ends[1]);
    assert_int_equal(rpc_receive(ends[0], &(json_t *){0}, NULL), -EPIPE);
    close(ends[0]);
    return (int)json_integer_value(json_object_get(reply, "error"));
}

static void a_request_that_leaves_its_folder_or_lacks_a_part_is_refused(void **unused) {
    static const char *const requests[] = {
        "{}",
        "{\"op\": \"dump_keys\"}",
        "{\"op\": \"save\", \"owner\": \"a\"}",
        "{\"op\": \"fetch_stream\"}",
        "{\"op\": \"open\", \"owner\": \"a\", \"name\": \"b\"}",
        "{\"op\": \"remove\", \"owner\": \"a\", \"name\": \"b\"}",
        "{\"op\": \"remove\", \"owner\": \"a\", \"folder\": \"chunks\", \"name\": \"b\"}",
        "{\"op\": \"delete_key\", \"owner\": \"../a\"}",
        "{\"op\": \"delete_key\", \"owner\": \"..\"}",
        "{\"op\": \"delete_key\", \"owner\": \"a?versions\"}",
        "{\"op\": \"export_audit\", \"name\": \"../../keys/a\"}",
        "{\"op\": \"export_audit\", \"name\": \"%2e%2e/a\"}",
    };
    int ends[2];
    pthread_t thread;
    struct failure failure;
    assert_int_equal(startup_use_own_key(&failure) ?: startup_open_store(&failure), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(pthread_create(&thread, NULL, serve, &ends[1]), 0);

    assert_int_equal(ask(ends[0], "{\"op\": \"export_audit\", \"name\": \"h/1\"}"), 0);
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        if (ask(ends[0], requests[i]) != -EINVAL)
            fail_msg("%s was not refused\n", requests[i]);

    close(ends[0]);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

UNIT_TESTS(TEST(a_request_that_leaves_its_folder_or_lacks_a_part_is_refused))
