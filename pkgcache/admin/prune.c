/*
 * `postern cache prune`. The first pass deletes the entries and known hashes of the named packages.
 * The second removes the objects that no entry refers to, or that have been unused for too long.
 */
#include "lib/base/clock.h"
#include "lib/formats/units.h"
#include "pkgcache/admin/task.h"
#include "pkgcache/store/known_hashes.h"

enum {
    ROWS_PER_STEP = 32
};

struct cache_prune_state {
    bool has_begun, has_forgotten, takes_all;
    uint64_t used_before_us;
    char key[KEY_MAX];
    struct object_cursor cursor;
    uint64_t count, size;
};

static int begin(struct admin_task *task, struct cache_prune_state *state)
{
    const json_t *unused = json_object_get(task->options, "unused");
    uint64_t ms = 0;

    if (admin_task_check_query(task) < 0 ||
        (unused && units_parse_duration(json_slice(unused), &ms, &task->error) < 0))
        return -EINVAL;
    state->takes_all = json_is_true(json_object_get(task->options, "all"));
    if ((unused != NULL) + state->takes_all + (json_object_get(task->options, "package") != NULL) >
        1)
        return FAIL(&task->error, -EINVAL, "give only one of package, unused and all");
    if (state->takes_all) {
        state->used_before_us = UINT64_MAX;
    } else if (unused) {
        const uint64_t now_ms = clock_wall_us() / 1000;
        state->used_before_us = (now_ms - MIN(ms, now_ms)) * 1000;
    }
    state->has_forgotten = !state->takes_all && !json_object_get(task->options, "package");
    state->has_begun = true;
    return ADMIN_CONTINUE;
}

static void forget_next(struct admin_task *task, struct cache_prune_state *state)
{
    struct cache_store *store = &task->cache->store;
    char purl[PURL_MAX];

    state->has_forgotten = !known_hashes_next(store, state->key, purl);
    if (state->has_forgotten || !admin_task_selects(task, slice_of(purl)))
        return;
    store_drop(store, state->key);
    known_hashes_forget(store, state->key);
    if (!state->takes_all)
        admin_task_write_line(task, json_pack("{ss}", "purl", purl));
}

static int step(struct admin_task *task)
{
    struct cache_prune_state *state = task->state;
    struct cache_store *store = &task->cache->store;

    if (!state->has_begun)
        return begin(task, state);
    for (size_t i = 0; i < ROWS_PER_STEP; i++) {
        if (!state->has_forgotten) {
            forget_next(task, state);
        } else if (!store_next_object(store, &state->cursor)) {
            return admin_task_finish(task, json_pack("{sI sI}", "files", (json_int_t)state->count,
                                                     "size", (json_int_t)state->size));
        } else if (!state->cursor.is_referenced || state->cursor.used_us < state->used_before_us) {
            store_remove(store, &state->cursor.object);
            state->count++;
            state->size += state->cursor.object.size;
        }
    }
    return ADMIN_CONTINUE;
}

const struct admin_command admin_prune = {"prune", "package unused all",
                                          sizeof(struct cache_prune_state), step, NULL};
