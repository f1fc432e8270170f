#include "control/sandbox/quarantine.h"

#include "lib/base/text.h"

enum {
    REMEMBERED_MAX = 10000
};

struct quarantine_key {
    char name[2 * LABEL_MAX];
    const char *tenant;
    const char *range; /* empty unless it is one of the config's sources */
};

/* It borrows from the request. */
static struct quarantine_key describe(const json_t *request)
{
    const json_t *labels = json_object_get(request, "labels");
    struct quarantine_key workload = {.tenant = json_text(request, "tenant"),
                                      .range = json_text(request, "source")};

    if (json_text(labels, "k8s/pod")[0])
        TEXT_FORMAT(workload.name, "%s/%s", json_text(labels, "k8s/namespace"),
                    json_text(labels, "k8s/pod"));
    else
        TEXT_COPY(workload.name, slice_of(json_text(request, "name")));
    return workload;
}

static bool is_configured(const struct config *config, const struct range *range)
{
    for (uint32_t i = 0; i < config->sources.count; i++)
        if (memcmp(&config->sources.all[i].range, range, sizeof(*range)) == 0)
            return true;
    return false;
}

/* Whether a source takes over callers from a quarantined one that the config no longer has. */
static bool takes_over(const struct config *config, const char *range, const char *quarantined)
{
    struct range now, before;

    return range_parse(slice_of(range), &now) == 0 &&
           range_parse(slice_of(quarantined), &before) == 0 &&
           (range_contains(&now, &before.first) || range_contains(&before, &now.first)) &&
           (!is_configured(config, &before) || strcmp(range, quarantined) == 0);
}

/* The id of a row that applies to it, or 0. */
static uint64_t find(struct control *control, const struct quarantine_key *workload)
{
    CLEANUP(database_release)
    sqlite3_stmt *named = database_query(
        control->database, "SELECT rowid FROM quarantines WHERE tenant = ? AND name = ?",
        SQL_VALUES(SQL_TEXT(workload->tenant), SQL_TEXT(workload->name)));
    if (database_next(named))
        return database_integer(named, 0);
    if (!workload->range[0])
        return 0;

    CLEANUP(database_release)
    sqlite3_stmt *sources = database_query(
        control->database, "SELECT rowid, source FROM quarantines WHERE source != ''", NULL);
    while (database_next(sources))
        if (takes_over(control_config(control), workload->range, database_text(sources, 1)))
            return database_integer(sources, 0);
    return 0;
}

bool quarantine_applies(struct control *control, const json_t *request)
{
    const struct quarantine_key workload = describe(request);

    return workload.name[0] && find(control, &workload) != 0;
}

int quarantine_remember(const struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *request = json_loads(sandbox->settings, 0, NULL);
    const struct quarantine_key workload = describe(request);
    struct database *database = sandbox->control->database;

    if (sandbox->vm || !workload.name[0])
        return request ? 0 : -ENOMEM;

    const int status = database_run(
        database,
        "INSERT INTO quarantines VALUES (?1, ?2, ?3)"
        " ON CONFLICT DO UPDATE SET source = ?3 WHERE source != ?3",
        SQL_VALUES(SQL_TEXT(workload.tenant), SQL_TEXT(workload.name), SQL_TEXT(workload.range)));
    if (status < 0)
        return status;
    return database_run(database,
                        "DELETE FROM quarantines WHERE rowid IN"
                        " (SELECT rowid FROM quarantines ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                        SQL_VALUES(SQL_INTEGER(REMEMBERED_MAX)));
}

/* As when two sandboxes of one pod are attached at once. */
static bool is_held_by_another(const struct sandbox *sandbox, uint64_t row)
{
    SANDBOXES_EACH(link, sandbox->control) {
        const struct sandbox *other = sandbox_of(link);
        if (other == sandbox || other->vm || other->state != SANDBOX_RUNNING ||
            !other->policy->head.quarantined)
            continue;

        CLEANUP(json_release) json_t *request = json_loads(other->settings, 0, NULL);
        const struct quarantine_key workload = describe(request);
        if (find(sandbox->control, &workload) == row)
            return true;
    }
    return false;
}

int quarantine_forget(const struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *request = json_loads(sandbox->settings, 0, NULL);
    const struct quarantine_key workload = describe(request);
    int status = request ? 0 : -ENOMEM;

    while (status == 0 && !sandbox->vm) {
        const uint64_t row = find(sandbox->control, &workload);
        if (row == 0 || is_held_by_another(sandbox, row))
            break;
        status = database_run(sandbox->control->database, "DELETE FROM quarantines WHERE rowid = ?",
                              SQL_VALUES(SQL_INTEGER(row)));
    }
    return status;
}
