#include "guest-agent/mapper.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "lib/cleanup.h"

#define SECTOR 512

struct command {
    struct dm_ioctl head;
    struct dm_target_spec target;
    char parameters[128];
};

static int run(unsigned long operation, const char *name, struct command *command) {
    AUTO_CLOSE int control = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
    command->head.version[0] = DM_VERSION_MAJOR;
    command->head.data_size = sizeof *command;
    command->head.data_start = sizeof command->head;
    snprintf(command->head.name, sizeof command->head.name, "%s", name);
    return control < 0 || ioctl(control, operation, command) < 0 ? -errno : 0;
}

int mapper_create(const char *name) {
    struct command command = {0};
    return run(DM_DEV_CREATE, name, &command) ?: (int)minor(command.head.dev);
}

int mapper_load(const char *name, uint64_t bytes, const char *type, const char *parameters) {
    struct command command = {{.target_count = 1}, {.length = bytes / SECTOR}};
    snprintf(command.target.target_type, sizeof command.target.target_type, "%s", type);
    snprintf(command.parameters, sizeof command.parameters, "%s", parameters);
    return run(DM_TABLE_LOAD, name, &command);
}

int mapper_suspend(const char *name, bool is_suspended) {
    return run(DM_DEV_SUSPEND, name,
               &(struct command){{.flags = is_suspended ? DM_SUSPEND_FLAG : 0}});
}
