/* Dense mode: with more memory promised than there is, this keeps the host's OOM killer from ever
 * having to act. docs/operating/tenants.md has the steps. */
#pragma once

void pressure_start(void);
