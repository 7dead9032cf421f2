/* Waking a second CPU costs a short request more than it gains. So the agent stays on the CPU that
 * takes the interrupts, and each of its children starts there. */
#pragma once

void affinity_keep_to_first_cpu(void);
/* For a child, which is then free to move. */
void affinity_allow_all_cpus(void);
