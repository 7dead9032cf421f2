#include "support.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sanitizer/common_interface_defs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/allocate.h"
#include "lib/clock.h"
#include "lib/io.h"

#define STEP_MARK "\n%"
/* Those below are kept free for place_descriptor. */
#define FIRST_OWN_DESCRIPTOR 8
#define DESCRIPTORS_MAX 700

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Atomic uint64_t time_skipped;

WRAP(monotonic_now);
uint64_t __wrap_monotonic_now(void) {
    return __real_monotonic_now() + time_skipped;
}

/* Standard error may have been closed, to silence a program's log. */
_Noreturn void report_finding(const char *file, int line, const char *condition) {
    __sanitizer_report_error_summary(
        format_string("%s:%d: not so: %s (errno: %m)", file, line, condition));
    abort();
}

static void seal(void) {
    AUTO_FREE char *here = get_current_dir_name();
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY},
                      writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    CHECK(unshare(CLONE_NEWNS | CLONE_NEWNET) == 0);
    CHECK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK(mount(here, here, NULL, MS_BIND, NULL) == 0);
    CHECK(mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only) == 0);
    CHECK(mount_setattr(AT_FDCWD, here, 0, &writable, sizeof writable) == 0);
    CHECK(mount("scratch", SCRATCH, "tmpfs", MS_NODEV | MS_NOSUID, "size=8g") == 0);
    CHECK(chdir(SCRATCH) == 0);
    AUTO_CLOSE int any = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(ioctl(any, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    /* A merge leaves the inputs to a child, which is not given this flag. */
    for (int i = 1; i < *argc; i++)
        if (strcmp((*argv)[i], "-merge=1") == 0)
            return 0;
    seal();
    signal(SIGPIPE, SIG_IGN);
    for (int fd = STDERR_FILENO + 1; fd < FIRST_OWN_DESCRIPTOR; fd++)
        dup2(STDIN_FILENO, fd);
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz(&(struct input){(const char *)data, size});
    AUTO_CLOSE int lowest_free = dup(STDIN_FILENO);
    CHECK(lowest_free >= 0 && lowest_free < DESCRIPTORS_MAX);
    return 0;
}

struct input take_bytes(struct input *input, size_t size) {
    struct input taken = {input->data, MIN(size, input->size)};
    *input = (struct input){input->data + taken.size, input->size - taken.size};
    return taken;
}

uint64_t take_number(struct input *input, size_t bytes) {
    uint64_t number = 0;
    struct input taken = take_bytes(input, bytes);
    memcpy(&number, taken.data, taken.size);
    return number;
}

int take_step(struct input *input, struct input *ret_data) {
    if (input->size == 0)
        return -1;
    int letter = (int)take_number(input, 1);
    const char *end = memmem(input->data, input->size, STEP_MARK, strlen(STEP_MARK));
    *ret_data = take_bytes(input, end ? (size_t)(end - input->data) : SIZE_MAX);
    take_bytes(input, strlen(STEP_MARK));
    return letter;
}

bool contains(struct input text, const char *part) {
    return text.size > 0 && memmem(text.data, text.size, part, strlen(part));
}

int make_file(const char *name, const void *data, size_t size) {
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK(fd >= 0 && write_all_at(fd, data, size, 0) == 0);
    return fd;
}

static int open_unix(const char *name, int type, bool listens) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    CHECK((listens ? bind : connect)(fd, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(!listens || listen(fd, SOMAXCONN) == 0);
    return fd;
}

int listen_at(const char *name, int type) {
    return open_unix(name, type, true);
}

int connect_to(const char *name, int type) {
    return open_unix(name, type, false);
}

int open_loopback(int type, unsigned port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    CHECK(port == 0 || bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

void place_descriptor(int fd, int number) {
    CHECK(number < FIRST_OWN_DESCRIPTOR && dup2(fd, number) == number);
    close(fd);
}

bool read_pending(int fd, struct buffer *text) {
    static char piece[256 * KIB];
    bool has_read = false;
    for (ssize_t size; (size = recv(fd, piece, sizeof piece, MSG_DONTWAIT)) > 0; has_read = true)
        if (text)
            buffer_append(text, piece, size);
    return has_read;
}
