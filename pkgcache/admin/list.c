#include "lib/base/clock.h"
#include "pkgcache/admin/task.h"
#include "pkgcache/store/metadata.h"

/* `postern cache list`: one line for each stored package file. */
enum {
    ROWS_EACH_STEP = 256
};

struct listing_state {
    char last[KEY_MAX];
    uint64_t count, size;
};

static void say_package(void *context, const struct row *row)
{
    struct chore *chore = context;
    struct listing_state *state = chore->state;
    struct slice registry = slice_of(row->key);
    struct package_facts facts;

    TEXT_COPY(state->last, slice_of(row->key));
    if (!package_facts_unpack(row->entry.facts, &facts) || !chore_means(chore, facts.purl))
        return;
    slice_cut(registry, ' ', &registry, NULL);
    state->count++;
    state->size += row->entry.object.size;
    chore_say(chore, json_pack("{ss% ss% sb ss+ sI ss ss}", "purl", facts.purl.data,
                               facts.purl.size, "registry", registry.data, registry.size,
                               "metadata", facts.package.part != PART_CODE, "digest",
                               "sha256:", digest_format(&row->entry.object.digest).text, "size",
                               (json_int_t)row->entry.object.size, "stored",
                               timestamp_format(row->entry.stored_us).text, "used",
                               timestamp_format(row->used_us).text));
}

static int step(struct chore *chore)
{
    const struct listing_state *state = chore->state;
    struct store *store = &chore->cache->store;
    char after[KEY_MAX];

    if (chore_check_package(chore) < 0)
        return -EINVAL;
    TEXT_COPY(after, slice_of(state->last));
    if (store_list(store, ENTRY_PACKAGE, after, LAST_KEY, ROWS_EACH_STEP, say_package, chore) > 0)
        return CHORE_GOES_ON;
    return chore_finish(chore,
                        json_pack("{sI sI sI sI}", "files", (json_int_t)state->count, "size",
                                  (json_int_t)state->size, "cache_size", (json_int_t)store->size,
                                  "max_size", (json_int_t)store->size_max));
}

const struct chore_calls chore_list = {"list", "package", sizeof(struct listing_state), step, NULL};
