#include "control/storage/storage.h"

#include <fcntl.h>

#include "control/base/id.h"
#include "control/base/waiter.h"
#include "control/vm/vm.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/space.h"
#include "lib/base/text.h"

static const struct {
    const char *directory, *prefix;
} kinds[] = {
    [STORAGE_SNAPSHOT] = {STORE_SNAPSHOTS, "snap"},
    [STORAGE_VOLUME] = {STORE_VOLUMES, "vol"},
};

struct storage_removal {
    struct task task;
    struct storage_path path;
    struct list waiters;
};

static json_t *collect(sqlite3_stmt *rows)
{
    json_t *all = json_array();

    while (database_next(rows))
        json_array_append_new(all, json_loads(database_text(rows, 0), 0, NULL));
    database_release(&rows);
    return all;
}

json_t *storage_list(struct control *control, enum storage_kind kind, const char *tenant)
{
    return collect(database_query(
        control->database,
        "SELECT facts FROM keepsakes WHERE kind = ? AND (? OR tenant = ?) ORDER BY rowid",
        SQL_VALUES(SQL_INTEGER(kind), SQL_INTEGER(!tenant), SQL_TEXT(tenant ? tenant : ""))));
}

json_t *storage_find(struct control *control, enum storage_kind kind, const char *name,
                     const char *tenant)
{
    CLEANUP(json_release)
    json_t *found =
        collect(database_query(control->database,
                               "SELECT facts FROM keepsakes WHERE kind = ?1 AND (id = ?2 AND ?3 OR "
                               "?2 IN (id, name) AND tenant = ?4)",
                               SQL_VALUES(SQL_INTEGER(kind), SQL_TEXT(name), SQL_INTEGER(!tenant),
                                          SQL_TEXT(tenant ? tenant : ""))));
    return json_incref(json_array_get(found, 0));
}

json_t *storage_new_metadata(enum storage_kind kind, const char *name, const char *tenant)
{
    char id[24];

    id_make(id, sizeof(id), kinds[kind].prefix);
    return json_pack("{ss ss ss? ss}", "id", id, "name", name[0] ? name : id, "tenant",
                     tenant[0] ? tenant : NULL, "created", timestamp_format(clock_wall_us()).text);
}

static struct storage_path locate(enum storage_kind kind, const char *id)
{
    struct storage_path path;

    INVARIANT(id[0]);
    TEXT_FORMAT(path.text, "%s/%s", kinds[kind].directory, id);
    return path;
}

struct storage_path storage_locate(enum storage_kind kind, const json_t *facts)
{
    return locate(kind, json_text(facts, "id"));
}

uint64_t storage_measure(enum storage_kind kind, const char *id)
{
    const struct storage_path path = locate(kind, id);
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, path.text);
    CLEANUP(listing_free) struct listing files = {0};
    uint64_t used = space_used_by(AT_FDCWD, path.text);

    ignore_result(directory_list(directory, "", &files));
    for (size_t i = 0; i < files.count; i++)
        used += space_used_by(directory, files.names[i]);
    return used;
}

static bool is_full(struct control *control, enum storage_kind kind, const char *tenant,
                    const struct quota *quota)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        control->database,
        "SELECT count(*) FROM keepsakes WHERE kind = ? AND (? OR tenant = ? COLLATE NOCASE)",
        SQL_VALUES(SQL_INTEGER(kind), SQL_INTEGER(!tenant), SQL_TEXT(tenant ? tenant : "")));
    return !database_next(rows) || database_integer(rows, 0) >=
                                       (kind == STORAGE_VOLUME ? quota->volumes : quota->snapshots);
}

int storage_check_quota(struct control *control, enum storage_kind kind, const char *tenant_name,
                        struct error *error)
{
    const struct tenant *tenant = config_find_tenant(control_config(control), tenant_name);

    if (tenant && is_full(control, kind, tenant_name, &tenant->quota))
        return FAIL(error, -EDQUOT, "the tenant has as many %s as its limits allow",
                    kinds[kind].directory);
    return is_full(control, kind, NULL, &control_config(control)->quota)
               ? FAIL(error, -EDQUOT, "the gateway has as many %s as its limits allow",
                      kinds[kind].directory)
               : 0;
}

int storage_save(struct control *control, enum storage_kind kind, const json_t *facts)
{
    CLEANUP(free_pointer) char *text = json_dumps(facts, JSON_COMPACT);

    return !text ? -ENOMEM
                 : database_run(control->database,
                                "INSERT INTO keepsakes VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT "
                                "(id) DO UPDATE SET facts = ?5",
                                SQL_VALUES(SQL_TEXT(json_text(facts, "id")), SQL_INTEGER(kind),
                                           SQL_TEXT(json_text(facts, "tenant")),
                                           SQL_TEXT(json_text(facts, "name")), SQL_TEXT(text)));
}

static void remove_files(struct task *task)
{
    const char *path = CONTAINER_OF(task, struct storage_removal, task)->path.text;
    const int status = directory_remove(AT_FDCWD, path);

    if (status < 0)
        log_line("cannot remove %s: %s", path, strerror(-status));
}

static void finish_removal(struct task *task)
{
    struct storage_removal *removal = CONTAINER_OF(task, struct storage_removal, task);

    waiters_resume(&removal->waiters);
    free(removal);
}

int storage_remove(struct control *control, enum storage_kind kind, const json_t *facts,
                   struct list **waiters)
{
    struct storage_removal *removal = malloc(sizeof(*removal));
    int status = removal ? database_run(control->database, "DELETE FROM keepsakes WHERE id = ?",
                                        SQL_VALUES(SQL_TEXT(json_text(facts, "id"))))
                         : -ENOMEM;

    if (status == 0) {
        *removal = (struct storage_removal){
            {.work = remove_files, .done = finish_removal}, storage_locate(kind, facts), {0}};
        status = offload_submit(&control->offload, &removal->task);
    }
    if (status != 0)
        free(removal);
    else if (waiters)
        *waiters = &removal->waiters;
    return status;
}

/* A failed query must not pass for one that found nothing. */
static bool is_stray(struct control *control, const char *id)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        control->database, "SELECT count(*) FROM keepsakes WHERE id = ?", SQL_VALUES(SQL_TEXT(id)));
    return database_next(rows) && database_integer(rows, 0) == 0;
}

/* A volume that has been written to is somebody's data, and is never taken for a stray. */
int storage_open(struct control *control, struct error *error)
{
    CLEANUP(fd_close) int volumes = directory_make(AT_FDCWD, STORE_VOLUMES, 0700);
    CLEANUP(fd_close) int snapshots = directory_make(AT_FDCWD, STORE_SNAPSHOTS, 0700);
    CLEANUP(listing_free) struct listing ids = {0};
    const int status =
        MIN(volumes, snapshots) < 0 ? MIN(volumes, snapshots) : directory_list(snapshots, "", &ids);

    for (size_t i = 0; i < ids.count; i++) {
        CLEANUP(json_release) json_t *facts = json_pack("{ss}", "id", ids.names[i]);
        if (facts && is_stray(control, ids.names[i]))
            ignore_result(storage_remove(control, STORAGE_SNAPSHOT, facts, NULL));
    }
    return status < 0 ? FAIL_CAUSE(error, status, "cannot open the snapshots and volumes") : 0;
}

json_t *storage_add_volume(struct control *control, const char *name, const char *tenant,
                           uint64_t size)
{
    CLEANUP(json_release) json_t *facts = storage_new_metadata(STORAGE_VOLUME, name, tenant);

    return json_object_update_new(
               facts, json_pack("{sI sn}", "size", (json_int_t)size, "isolation")) == 0 &&
                   file_write(AT_FDCWD, storage_locate(STORAGE_VOLUME, facts).text, SLICE(""),
                              0600) == 0 &&
                   storage_save(control, STORAGE_VOLUME, facts) == 0
               ? json_incref(facts)
               : NULL;
}

struct sandbox *storage_find_writer(struct control *control, const json_t *volume)
{
    SANDBOXES_EACH(link, control) {
        const struct vm *vm = sandbox_of(link)->vm;
        if (vm && json_object_get(json_object_get(vm->facts, "volumes"), json_text(volume, "id")))
            return sandbox_of(link);
    }
    return NULL;
}
