/* What the core and an importer say to each other: one packet of JSON each way, which
 * docs/internals/protocols.md lists. The core does not trust the answer.
 *
 * What an importer makes is an artifact: a folder with a packed root for KVM, or root/ for gVisor.
 * A volume that was written under KVM has DISK_IMAGE instead, which only guests parse.
 * Its name is its id, in decimal, and it lies in a folder that only root can change. */
#pragma once

/* In the state folder. */
#define ARTIFACTS_DIR "imported"

/* A packed root is one of these. The first is not compressed, so that guests share its pages. */
#define EROFS_ROOT "root.erofs"
#define SQUASHFS_ROOT "root.squashfs"

#define DISK_IMAGE "disk.img"
/* In a fleet, it travels as this. */
#define DISK_ARCHIVE "disk.tar"
/* An empty file: a session has written this tree, so its owners and modes are to be kept. */
#define WRITTEN_MARK "written"
/* After an artifact's name: a writer's changes under gVisor, on a disk that only root can open. */
#define CHANGES_SUFFIX ".changes"

#define IMPORTER_SOCKET_FD 3
/* In the importer's jail: the artifact. */
#define IMPORTER_WORK_DIR "/work"

/* Likewise, under gVisor: a volume with its writer's changes. */
#define IMPORTER_SOURCE_DIR "/source"

#define FINDINGS_MAX 100
