/* What the core and an importer say to each other: one packet of JSON each way, which
 * docs/internals/protocols.md lists. The core does not trust the answer.
 *
 * What an importer makes is an artifact: a folder with root.squashfs for KVM, or root/ for gVisor.
 * Its name is its id, in decimal, and it lies in a folder that only root can change. */
#pragma once

/* In the state folder. */
#define ARTIFACTS_DIR "imported"

#define IMPORTER_SOCKET_FD 3
/* In the importer's jail: the artifact. */
#define IMPORTER_WORK_DIR "/work"

#define FINDINGS_MAX 100
