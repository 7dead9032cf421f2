#pragma once

#include <sqlite3.h>

#include "lib/failure.h"

/* Brings the schema up to date, one whole step at a time. Refuses a newer one. */
int migrate(sqlite3 *database, struct failure *failure);
