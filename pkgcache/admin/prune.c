/*
 * `postern cache prune`. The first pass deletes the entries and known hashes of the named packages.
 * The second removes the objects that no entry refers to, or that have been unused for too long.
 */
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "pkgcache/admin/task.h"
#include "pkgcache/store/known_hashes.h"

enum {
    ROWS_EACH_STEP = 32
};

struct pruning {
    bool has_begun, has_forgotten, takes_all;
    uint64_t used_before_us;
    char key[KEY_MAX];
    struct stock stock;
    uint64_t count, size;
};

static int begin(struct chore *chore, struct pruning *pruning)
{
    const json_t *unused = json_object_get(chore->wishes, "unused");
    uint64_t ms = 0;

    if (chore_check_package(chore) < 0 ||
        (unused && units_parse_duration(json_slice(unused), &ms, &chore->error) < 0))
        return -EINVAL;
    pruning->takes_all = json_is_true(json_object_get(chore->wishes, "all"));
    if ((unused != NULL) + pruning->takes_all +
            (json_object_get(chore->wishes, "package") != NULL) >
        1)
        return FAIL(&chore->error, -EINVAL, "give only one of package, unused and all");
    pruning->used_before_us =
        pruning->takes_all ? UINT64_MAX
        : unused           ? (clock_wall_us() / 1000 - MIN(ms, clock_wall_us() / 1000)) * 1000
                           : 0;
    pruning->has_forgotten = !pruning->takes_all && !json_object_get(chore->wishes, "package");
    pruning->has_begun = true;
    return CHORE_GOES_ON;
}

static void forget_next(struct chore *chore, struct pruning *pruning)
{
    struct store *store = &chore->cache->store;
    char purl[PURL_MAX];

    pruning->has_forgotten = !memory_next(store, pruning->key, purl);
    if (pruning->has_forgotten || !chore_means(chore, slice_of(purl)))
        return;
    store_drop(store, pruning->key);
    memory_forget(store, pruning->key);
    if (!pruning->takes_all)
        chore_say(chore, json_pack("{ss}", "purl", purl));
}

static int step(struct chore *chore)
{
    struct pruning *pruning = chore->state;
    struct store *store = &chore->cache->store;

    if (!pruning->has_begun)
        return begin(chore, pruning);
    for (size_t i = 0; i < ROWS_EACH_STEP; i++) {
        if (!pruning->has_forgotten) {
            forget_next(chore, pruning);
        } else if (!store_next_object(store, &pruning->stock)) {
            return chore_finish(chore, json_pack("{sI sI}", "files", (json_int_t)pruning->count,
                                                 "size", (json_int_t)pruning->size));
        } else if (!pruning->stock.is_named || pruning->stock.used_us < pruning->used_before_us) {
            store_remove(store, &pruning->stock.object);
            pruning->count++;
            pruning->size += pruning->stock.object.size;
        }
    }
    return CHORE_GOES_ON;
}

const struct chore_calls chore_prune = {"prune", "package unused all", sizeof(struct pruning), step,
                                        NULL};
