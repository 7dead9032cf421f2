#include "guest-agent/identity.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>

#include "guest-agent/platform.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"

#define SEED_BYTES 32

#define HOSTNAME_FILE "/etc/hostname"
#define HOSTS_FILE "/etc/hosts"
#define MACHINE_ID_FILE "/etc/machine-id"
#define BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"

static const char *const covers[][2] = {
    {AGENT_RUN_DIR "/hostname", HOSTNAME_FILE},
    {AGENT_RUN_DIR "/hosts", HOSTS_FILE},
    {AGENT_RUN_DIR "/machine-id", MACHINE_ID_FILE},
    {AGENT_RUN_DIR "/boot-id", BOOT_ID_FILE},
};

int identity_prepare(void) {
    for (size_t i = 0; i < ARRAY_SIZE(covers); i++) {
        /* In case the image has none. */
        AUTO_CLOSE int made = open(covers[i][1], O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
        if (mknod(covers[i][0], S_IFREG | 0644, 0) < 0 ||
            mount(covers[i][0], covers[i][1], NULL, MS_BIND, NULL) < 0)
            return log_errno("cannot cover %s", covers[i][1]);
    }
    return 0;
}

/* Adding entropy alone would leave the generator's key as it was, for up to a minute. */
static int reseed(const char *seed) {
    union {
        struct rand_pool_info pool;
        char space[sizeof(struct rand_pool_info) + SEED_BYTES];
    } entropy = {.pool = {.entropy_count = 8 * SEED_BYTES, .buf_size = SEED_BYTES}};
    if (!seed || !parse_hex(seed, entropy.space + sizeof entropy.pool, SEED_BYTES))
        return -EINVAL;

    AUTO_CLOSE int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return fd < 0 || ioctl(fd, RNDADDENTROPY, &entropy) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0 ? -errno
                                                                                            : 0;
}

static int rename_machine(void) {
    char name[sizeof "mayfly-0123456789"] = "mayfly-";
    random_id(name + strlen(name), sizeof name - strlen(name));
    if (sethostname(name, strlen(name)) < 0)
        return -errno;
    int result = write_text(AT_FDCWD, HOSTNAME_FILE, "%s\n", name);
    return result < 0 ? result
                      : write_text(AT_FDCWD, HOSTS_FILE,
                                   "127.0.0.1\tlocalhost\n127.0.1.1\t%s\n"
                                   "::1\tlocalhost ip6-localhost ip6-loopback\n",
                                   name);
}

/* A version 4 UUID, without its hyphens. */
static void random_uuid(char text[static 33]) {
    uint8_t bytes[16];
    random_bytes(bytes, sizeof bytes);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    format_hex(text, bytes, sizeof bytes);
}

static int renumber_machine(void) {
    char machine[33], boot[33];
    random_uuid(machine);
    random_uuid(boot);
    int result = write_text(AT_FDCWD, MACHINE_ID_FILE, "%s\n", machine);
    return result < 0 ? result
                      : write_text(AT_FDCWD, BOOT_ID_FILE, "%.8s-%.4s-%.4s-%.4s-%.12s\n", boot,
                                   boot + 8, boot + 12, boot + 16, boot + 20);
}

int identity_set_clock(const json_t *request, struct failure *failure) {
    uint64_t time = json_get_integer(request, "time_us");
    struct timespec now = {(time_t)(time / SECOND), (long)(time % SECOND * 1000)};
    return platform->has_own_kernel && clock_settime(CLOCK_REALTIME, &now) < 0
               ? fail_errno(failure, "cannot set the clock")
               : 0;
}

int identity_repair(const json_t *request, struct failure *failure) {
    /* The seed comes first: the names are drawn from it. */
    int result = platform->has_own_kernel ? reseed(json_get_string(request, "seed")) : 0;
    if (result < 0)
        return fail_because(failure, result, "cannot reseed the kernel");
    if (!json_get_bool(request, "is_resumed"))
        result = rename_machine() ?: renumber_machine();
    if (result < 0)
        return fail_because(failure, result, "cannot rename the machine");
    return identity_set_clock(request, failure);
}

bool identity_owns(const char *path) {
    for (size_t i = 0; i < ARRAY_SIZE(covers); i++)
        if (equal(path, covers[i][1] + 1))
            return true;
    return false;
}
