#include "lib/base/clock.h"
#include "pkgcache/admin/task.h"
#include "pkgcache/store/metadata.h"

/* `postern cache list`: one line for each stored package file. */
enum {
    ROWS_PER_STEP = 256
};

struct cache_list_state {
    char last[KEY_MAX];
    uint64_t count, size;
};

static void write_package(void *context, const struct store_row *row)
{
    struct admin_task *task = context;
    struct cache_list_state *state = task->state;
    struct slice registry = slice_of(row->key);
    struct package_metadata metadata;

    TEXT_COPY(state->last, slice_of(row->key));
    if (!package_metadata_unpack(row->entry.metadata, &metadata) ||
        !admin_task_selects(task, metadata.purl))
        return;
    slice_cut(registry, ' ', &registry, NULL);
    state->count++;
    state->size += row->entry.object.size;
    admin_task_write_line(task,
                          json_pack("{ss% ss% sb ss+ sI ss ss}", "purl", metadata.purl.data,
                                    metadata.purl.size, "registry", registry.data, registry.size,
                                    "metadata", metadata.package.part != PART_CODE, "digest",
                                    "sha256:", digest_format(&row->entry.object.digest).text,
                                    "size", (json_int_t)row->entry.object.size, "stored",
                                    timestamp_format(row->entry.stored_us).text, "used",
                                    timestamp_format(row->used_us).text));
}

static int step(struct admin_task *task)
{
    const struct cache_list_state *state = task->state;
    struct cache_store *store = &task->cache->store;
    char after[KEY_MAX];

    if (admin_task_check_query(task) < 0)
        return -EINVAL;
    TEXT_COPY(after, slice_of(state->last));
    if (store_list(store, ENTRY_PACKAGE, after, LAST_KEY, ROWS_PER_STEP, write_package, task) > 0)
        return ADMIN_CONTINUE;
    return admin_task_finish(task, json_pack("{sI sI sI sI}", "files", (json_int_t)state->count,
                                             "size", (json_int_t)state->size, "cache_size",
                                             (json_int_t)store->size, "max_size",
                                             (json_int_t)store->size_max));
}

const struct admin_command admin_list = {"list", "package", sizeof(struct cache_list_state), step,
                                         NULL};
