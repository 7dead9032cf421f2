#include "cli/commands.h"

#include "lib/text.h"

static const struct verb *const tables[] = {
    run_verbs,      exec_verbs,  session_verbs, copy_verbs,   forward_verbs, top_verbs,
    snapshot_verbs, mcp_verbs,   env_verbs,     image_verbs,  admin_verbs,   doctor_verbs,
    audit_verbs,    usage_verbs, webhook_verbs, backup_verbs,
};

static const char *const summaries[][2] = {
    {"snapshot", "Take, list and delete snapshots."},
    {"image", "Build, import and publish images."},
    {"tenant", "Make tenants, and set their policies."},
    {"token", "Make and revoke tokens."},
    {"host", "Show the host, drain it, or cut its egress."},
    {"secret", "Store a tenant's secrets."},
    {"volume", "Keep files that outlast a session."},
    {"webhook", "Have a tenant's events sent to a URL."},
    {"audit", "Search the audit, or verify it."},
};

const struct verb *verb_after(const struct verb *verb) {
    bool is_next = !verb;
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        for (const struct verb *each = tables[i]; each->command; each++) {
            if (is_next)
                return each;
            is_next = each == verb;
        }
    }
    return NULL;
}

const struct verb *verb_find(const char *command, const char *name) {
    /* As Docker has them. */
    name = equal(name, "ls") ? "list" : equal(name, "rm") ? "delete" : name;
    FOR_EACH_VERB (verb)
        if (equal(verb->command, command) && (!name || equal(verb->name, name)))
            return verb;
    return NULL;
}

const char *command_summary(const struct verb *verb) {
    for (size_t i = 0; i < ARRAY_SIZE(summaries); i++)
        if (equal(verb->command, summaries[i][0]))
            return summaries[i][1];
    return verb->summary;
}
