/* The addresses that stand for names. Each follows from its name's hash, so one that a guest has
 * cached cannot come to mean another host. The core keeps them too, for the guest's next gateway.
 */
#pragma once

#include <stdint.h>

/* In host order. */
uint32_t names_address_of(const char *name);
/* NULL if it stands for none. */
const char *names_find(uint32_t address);

/* One that an earlier gateway gave out. */
void names_restore(const char *name, uint32_t address);
/* For a new core. */
void names_report_all(void);
