/* An image's or a volume's file system that is never written: EROFS, or SquashFS. */
#pragma once

/* As mount. */
int mount_packed_root(const char *device, const char *path, unsigned long flags);
