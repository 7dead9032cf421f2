#include "core/db/migrations.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"

#define FIRST_VERSION 6

/* Each step raises the database's user_version to its number. A released step never changes.
 * Times are microseconds since 1970. */
static const char *const steps[] = {
    /* 6, the first that was released */
    "CREATE TABLE sessions ("
    "    number INTEGER PRIMARY KEY AUTOINCREMENT,"
    "    id TEXT NOT NULL UNIQUE,"
    "    tenant TEXT NOT NULL,"
    "    state TEXT NOT NULL,"
    "    reason TEXT,"
    "    settings TEXT NOT NULL," /* JSON, as the API shows it */
    "    slot INTEGER NOT NULL,"
    "    host_boot TEXT NOT NULL,"
    "    created INTEGER NOT NULL,"
    "    expires INTEGER NOT NULL,"
    "    ended INTEGER,"
    "    usage TEXT,"     /* JSON, as last measured */
    "    secrets TEXT,"   /* sealed, while it lives */
    "    authority TEXT," /* likewise */
    "    paused INTEGER,"
    "    stored_as TEXT" /* while it is in the store */
    ") STRICT;"
    "CREATE INDEX sessions_by_end ON sessions (ended);"
    "CREATE TABLE idempotency_keys ("
    "    tenant TEXT NOT NULL,"
    "    key TEXT NOT NULL,"
    "    fingerprint TEXT NOT NULL,"
    "    result TEXT NOT NULL," /* JSON */
    "    created INTEGER NOT NULL,"
    "    PRIMARY KEY (tenant, key)"
    ") STRICT;"
    "CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created);"
    "CREATE INDEX sessions_by_tenant ON sessions (tenant);"
    "CREATE TABLE open_execs ("
    "    session TEXT NOT NULL,"
    "    id TEXT NOT NULL,"
    "    actor TEXT NOT NULL,"
    "    started INTEGER NOT NULL,"
    "    deadline INTEGER NOT NULL," /* zero: none */
    "    sign TEXT,"
    "    PRIMARY KEY (session, id)"
    ") STRICT, WITHOUT ROWID;"
    "CREATE TABLE tenants ("
    "    number INTEGER PRIMARY KEY AUTOINCREMENT,"
    "    name TEXT NOT NULL UNIQUE,"
    "    policy TEXT NOT NULL," /* JSON, without the defaults */
    "    flag TEXT,"            /* JSON */
    "    created INTEGER NOT NULL,"
    "    audit_start INTEGER NOT NULL" /* records up to here are of earlier holders of the name */
    ") STRICT;"
    "INSERT INTO tenants VALUES (1, 'default', '{}', NULL, unixepoch() * 1000000, 0);"
    "CREATE TABLE tokens ("
    "    number INTEGER PRIMARY KEY AUTOINCREMENT,"
    "    id TEXT NOT NULL UNIQUE,"
    "    digest TEXT NOT NULL UNIQUE," /* SHA-256 */
    "    role TEXT NOT NULL,"
    "    tenants TEXT NOT NULL," /* JSON: each name's number */
    "    name TEXT,"
    "    is_from_file INTEGER NOT NULL,"
    "    created INTEGER NOT NULL,"
    "    expires INTEGER,"
    "    revoked INTEGER"
    ") STRICT;"
    "CREATE TABLE switches (name TEXT PRIMARY KEY) STRICT;" /* those that are on */
    /* The columns that are searched derive from the text that is hashed. */
    "CREATE TABLE audit ("
    "    number INTEGER PRIMARY KEY,"
    "    record TEXT NOT NULL," /* JSON */
    "    hash TEXT NOT NULL,"
    "    time TEXT AS (record ->> 'time'),"
    "    kind TEXT AS (record ->> 'kind'),"
    "    tenant TEXT AS (record ->> 'tenant'),"
    "    session TEXT AS (record ->> 'session'),"
    "    host TEXT AS (record ->> 'host')"
    ") STRICT;"
    "CREATE INDEX audit_by_time ON audit (time);"
    "CREATE INDEX audit_by_tenant ON audit (tenant) WHERE tenant IS NOT NULL;"
    "CREATE INDEX audit_by_session ON audit (session) WHERE session IS NOT NULL;"
    "CREATE INDEX audit_by_host ON audit (host) WHERE host IS NOT NULL;"
    "CREATE TRIGGER audit_is_not_changed BEFORE UPDATE ON audit"
    "    BEGIN SELECT raise(ABORT, 'the audit is append-only'); END;"
    "CREATE TRIGGER audit_is_only_pruned BEFORE DELETE ON audit WHEN NOT ("
    "    SELECT kind = 'audit.pruned' AND record ->> 'through' >= old.number"
    "    FROM audit ORDER BY number DESC LIMIT 1)"
    "    BEGIN SELECT raise(ABORT, 'the audit is append-only'); END;"
    "CREATE TABLE secrets ("
    "    tenant TEXT NOT NULL,"
    "    name TEXT NOT NULL,"
    "    sealed TEXT NOT NULL,"
    "    PRIMARY KEY (tenant, name)"
    ") STRICT;"
    "CREATE TABLE blocked (number INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL UNIQUE) "
    "STRICT;"
    "CREATE TABLE images ("
    "    reference TEXT PRIMARY KEY,"
    "    id INTEGER NOT NULL UNIQUE,"
    "    manifest TEXT NOT NULL," /* JSON */
    "    used INTEGER NOT NULL"
    ") STRICT;"
    /* Of built-in images too. */
    "CREATE TABLE publications (reference TEXT PRIMARY KEY, rank INTEGER NOT NULL) STRICT;"
    "CREATE TABLE volumes ("
    "    tenant INTEGER NOT NULL," /* its number */
    "    name TEXT NOT NULL,"
    "    id INTEGER NOT NULL,"
    "    bytes INTEGER NOT NULL,"
    "    created INTEGER NOT NULL,"
    "    PRIMARY KEY (tenant, name)"
    ") STRICT;"
    "CREATE TABLE snapshots ("
    "    number INTEGER PRIMARY KEY AUTOINCREMENT,"
    "    id TEXT NOT NULL UNIQUE,"
    "    tenant TEXT NOT NULL,"
    "    summary TEXT NOT NULL," /* JSON, as the API shows it */
    "    expires INTEGER NOT NULL"
    ") STRICT;"
    "CREATE INDEX snapshots_by_tenant ON snapshots (tenant);"
    /* The fleet's catalog as it was last applied, and how far the audit has been exported. */
    "CREATE TABLE fleet (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;",

    /* 7 */
    "ALTER TABLE sessions ADD COLUMN needs TEXT;", /* JSON: what its guest needs of a host */

    /* 8 */
    "ALTER TABLE sessions ADD COLUMN paused_by TEXT;"
    "ALTER TABLE sessions ADD COLUMN cause TEXT;" /* of its end */
    "CREATE TABLE open_transfers (request TEXT PRIMARY KEY, result TEXT NOT NULL) STRICT;",

    /* 9 */
    "ALTER TABLE volumes ADD COLUMN size INTEGER;"
    "ALTER TABLE volumes ADD COLUMN written_under TEXT;"
    "ALTER TABLE volumes ADD COLUMN writer TEXT;"                                     /* JSON */
    "CREATE TABLE build_logs (image INTEGER PRIMARY KEY, log TEXT NOT NULL) STRICT;", /* JSON */

    /* 10 */
    /* How much of a session the table of usage has. The time is on its boot's monotonic clock. */
    "ALTER TABLE sessions ADD COLUMN metered_ms INTEGER;"
    "ALTER TABLE sessions ADD COLUMN metered_cpu_ms INTEGER;" /* null until it is counted */
    "ALTER TABLE sessions ADD COLUMN metered_egress INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sessions ADD COLUMN metered_download INTEGER NOT NULL DEFAULT 0;"
    "UPDATE sessions SET (metered_cpu_ms, metered_egress, metered_download) = ("
    "    SELECT coalesce(((usage ->> 'cpu_us') - (usage ->> 'cpu_before_us')) / 1000, 0),"
    "        CAST(total(value ->> 'egress_bytes') AS INTEGER),"
    "        CAST(total(value ->> 'download_bytes') AS INTEGER)"
    "    FROM json_each(usage, '$.destinations')) WHERE ended IS NULL AND json_valid(usage);"
    "CREATE TABLE usage ("
    "    number INTEGER PRIMARY KEY,"
    "    facet TEXT NOT NULL,"  /* image, label:NAME or stored */
    "    day INTEGER NOT NULL," /* since 1970, in UTC */
    "    tenant TEXT NOT NULL,"
    "    tenant_number INTEGER NOT NULL,"
    "    value TEXT NOT NULL," /* the image's name, or the label's value */
    "    sessions INTEGER NOT NULL DEFAULT 0,"
    "    vcpu_ms INTEGER NOT NULL DEFAULT 0,"
    "    mib_ms INTEGER NOT NULL DEFAULT 0,"
    "    cpu_ms INTEGER NOT NULL DEFAULT 0,"
    "    egress_bytes INTEGER NOT NULL DEFAULT 0,"
    "    download_bytes INTEGER NOT NULL DEFAULT 0,"
    "    stored_bytes INTEGER NOT NULL DEFAULT 0," /* the day's most */
    "    export INTEGER NOT NULL DEFAULT 0,"       /* 0: due, 1: under way, 2: done */
    "    UNIQUE (facet, day, tenant_number, value)"
    ") STRICT;"
    "CREATE INDEX usage_to_export ON usage (number) WHERE export < 2;"
    /* In a fleet: what hosts that are gone have left in the store. */
    "CREATE TABLE usage_copies ("
    "    source TEXT NOT NULL, page INTEGER NOT NULL, revision INTEGER NOT NULL,"
    "    facet TEXT, day INTEGER, tenant TEXT, tenant_number INTEGER, value TEXT,"
    "    sessions INTEGER, vcpu_ms INTEGER, mib_ms INTEGER, cpu_ms INTEGER,"
    "    egress_bytes INTEGER, download_bytes INTEGER, stored_bytes INTEGER"
    ") STRICT;"
    "CREATE INDEX usage_copies_by_day ON usage_copies (facet, day);"
    "CREATE INDEX usage_copies_by_page ON usage_copies (source, page, revision);"
    "CREATE TABLE webhooks ("
    "    tenant TEXT NOT NULL,"
    "    name TEXT NOT NULL,"
    "    sealed TEXT NOT NULL,"
    "    delivered INTEGER NOT NULL DEFAULT 0," /* up to this record of the audit */
    "    PRIMARY KEY (tenant, name)"
    ") STRICT;",
};

static int read_version(sqlite3 *database) {
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(database, "PRAGMA user_version", -1, &statement, NULL);
    int version = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int(statement, 0) : -1;
    sqlite3_finalize(statement);
    return version;
}

int migrate(sqlite3 *database, struct failure *failure) {
    const int latest = FIRST_VERSION + ARRAY_SIZE(steps) - 1;
    int version = read_version(database);
    if (version < 0)
        return fail(failure, -EIO, "database: %s", sqlite3_errmsg(database));
    if (version > latest)
        return fail(failure, -ENOTSUP,
                    "the database has schema %d, and this mayflyd knows only up to %d. Run the "
                    "newer release that wrote it",
                    version, latest);

    if (version > 0 && version < FIRST_VERSION)
        return fail(failure, -ENOTSUP, "the database has schema %d, which no release has written",
                    version);
    for (version = version ?: FIRST_VERSION - 1; version < latest; version++) {
        AUTO_FREE char *sql = format_string("BEGIN; %s PRAGMA user_version = %d; COMMIT",
                                            steps[version + 1 - FIRST_VERSION], version + 1);
        if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
            return fail(failure, -EIO, "database: step %d of the schema: %s", version + 1,
                        sqlite3_errmsg(database));
    }
    return 0;
}
