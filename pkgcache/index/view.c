#include "pkgcache/index/view.h"

#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"

#define NAME_BYTES_MAX (4 * MIB)

enum {
    LOOKUPS_PER_RELEASE = 32768
};

uint64_t view_hash_key(struct slice key)
{
    return hash_stable(key, 0);
}

static int compare_hashes(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static bool is_available(const struct index_view *view, struct slice key)
{
    const uint64_t hash = view_hash_key(key);
    const size_t count = buffer_size(&view->available) / sizeof(hash);

    return count > 0 &&
           bsearch(&hash, view->available.storage, count, sizeof(hash), compare_hashes);
}

static bool is_withheld(const struct index_view *view, struct slice version)
{
    char word[PACKAGE_VERSION_MAX + 2];

    return buffer_size(&view->withheld) > 0 && TEXT_FORMAT(word, " %.*s ", SLICE_ARGS(version)) &&
           slice_contains(buffer_slice(&view->withheld), word);
}

static enum reason evaluate_item(struct index_view *view, const struct catalog_item *item)
{
    const struct package *package = &item->package;
    struct package_decision decision;

    if (buffer_size(&view->claims) > 0 &&
        claims_match(buffer_slice(&view->claims),
                     slice_of(ecosystem_normalise(package->ecosystem, package->name).text)))
        return REASON_PACKAGE_CLAIMED;
    if (!view->limits.has_rules)
        return REASON_NONE;
    decide_package(&view->evaluation, package, &decision);
    view->transform.expires_us = MIN(view->transform.expires_us, decision.until_us);
    if (decision.verdict == VERDICT_DENY)
        return decision.reason;
    if (is_withheld(view, package->version))
        return REASON_TOO_YOUNG;
    if (package->size > view->limits.file_size_max)
        return REASON_FILE_TOO_LARGE;
    if (view->limits.offline && !is_available(view, item->key))
        return REASON_OFFLINE;
    return REASON_NONE;
}

static uint8_t *bit_for(const struct index_view *view, struct slice name, uint8_t *mask)
{
    const uint64_t hash = view_hash_key(name);

    *mask = (uint8_t)(1U << hash % 8);
    return (uint8_t *)view->names.storage + hash / 8 % buffer_size(&view->names);
}

/* Returns the reason for hiding the item, or REASON_NONE if the item is shown. */
static enum reason reason_to_hide(struct index_view *view, const struct catalog_item *item)
{
    const enum reason reason = evaluate_item(view, item);
    uint8_t mask;

    if (view->catalog.is_mapped && ++view->lookups % LOOKUPS_PER_RELEASE == 0)
        madvise((void *)view->catalog.bytes.data, view->catalog.bytes.size, MADV_DONTNEED);
    return reason == REASON_NONE || reason == REASON_PACKAGE_CLAIMED ||
                   (*bit_for(view, item->package.name, &mask) & mask)
               ? reason
               : REASON_NONE;
}

enum reason view_refuses_key(struct index_view *view, struct slice key)
{
    struct catalog_item item;
    return catalog_find(view->catalog.bytes, key, &item) ? evaluate_item(view, &item) : REASON_NONE;
}

static void find_allowed_names(struct index_view *view)
{
    struct catalog_item item;
    uint8_t mask = 0;

    for (struct slice rest = keyed_records(view->catalog.bytes); catalog_next(&rest, &item);) {
        uint8_t *byte = bit_for(view, item.package.name, &mask);
        if (!(*byte & mask) && evaluate_item(view, &item) == REASON_NONE)
            *byte |= mask;
        source_advance(&view->catalog, rest);
    }
}

/* Writes the transform's note: a reason code, a space, and a summary of the hidden items. */
static void count_hidden(struct index_view *view)
{
    struct catalog_item item, first = {0};
    enum reason cause = REASON_NONE;
    size_t count = 0;

    for (struct slice rest = keyed_records(view->catalog.bytes); catalog_next(&rest, &item);) {
        const enum reason reason = reason_to_hide(view, &item);
        if (reason != REASON_NONE && count++ == 0) {
            first = item;
            cause = reason;
        }
    }
    if (count > 0)
        TEXT_FORMAT(view->transform.note, "%s %zu of %zu withheld, such as %.*s %.*s",
                    reason_describe(cause)->code, count, keyed_count(view->catalog.bytes),
                    SLICE_ARGS(first.package.name), SLICE_ARGS(first.package.version));
}

static int render_view(struct transform *transform, struct error *error)
{
    struct index_view *view = CONTAINER_OF(transform, struct index_view, transform);
    const size_t size = MIN(8 * keyed_count(view->catalog.bytes) + 1, NAME_BYTES_MAX);
    char *bits = buffer_reserve(&view->names, size);

    if (!bits)
        return FAIL_MEMORY(error);
    memset(bits, 0, size);
    buffer_commit(&view->names, size);
    if (buffer_size(&view->available) > 0)
        qsort(view->available.storage, buffer_size(&view->available) / sizeof(uint64_t),
              sizeof(uint64_t), compare_hashes);
    if (view->limits.has_rules || buffer_size(&view->claims) > 0) {
        find_allowed_names(view);
        count_hidden(view);
    }
    return view->render(view, error);
}

void view_init(struct index_view *view, view_renderer *render)
{
    memset(view, 0, sizeof(*view));
    transform_init(&view->transform, render_view);
    view->render = render;
    view->claims = view->withheld = view->available = view->names = BUFFER_UP_TO(NAME_BYTES_MAX);
}

void view_free(struct index_view *view)
{
    if (view->catalog.is_mapped)
        file_unmap(&view->catalog.bytes);
    buffer_free(&view->claims);
    buffer_free(&view->withheld);
    buffer_free(&view->available);
    buffer_free(&view->names);
}

bool view_shows(struct index_view *view, const struct catalog_item *item)
{
    return reason_to_hide(view, item) == REASON_NONE;
}

bool view_shows_key(struct index_view *view, struct slice key, struct catalog_item *item)
{
    return catalog_find(view->catalog.bytes, key, item) && view_shows(view, item);
}

bool view_next(struct index_view *view, struct slice *records, struct catalog_item *item)
{
    while (catalog_next(records, item))
        if (view_shows(view, item))
            return true;
    return false;
}

const char *view_explain(const struct index_view *view)
{
    return view->transform.note;
}
