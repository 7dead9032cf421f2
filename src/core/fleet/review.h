/* Whatever a crash, a lost host or a silent etcd has left between the sessions and their ownerships
 * is put right here, a few at a time. */
#pragma once

void ownerships_review(void);
