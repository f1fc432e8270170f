#include "pkgcache/ecosystems/apt/suite.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

bool path_is_index(struct slice path, const char *stem)
{
    struct slice suffix = path_base(path);

    return slice_strip_prefix(&suffix, stem) &&
           (suffix.size == 0 || slice_is(suffix, ".xz") || slice_is(suffix, ".gz") ||
            slice_is(suffix, ".zst") || slice_is(suffix, ".bz2"));
}

static void add_path(struct suite_paths *suites, struct slice path)
{
    for (size_t i = 0; i < suites->count; i++)
        if (slice_is(path, suites->paths[i]))
            return;
    if (suites->count < SUITES_MAX)
        text_copy(suites->paths[suites->count++], PACKAGE_PATH_MAX, path);
}

struct census {
    struct suite_paths *suites;
    size_t root_size;
};

static void note_document(void *context, const struct row *row)
{
    const struct census *census = context;
    char path[PACKAGE_PATH_MAX];

    if (url_decode(slice_skip(slice_of(row->key), census->root_size), path, sizeof(path)) == 0)
        add_path(census->suites, path_directory(slice_of(path)));
}

void suites_list(const struct wanted *wanted, struct suite_paths *suites)
{
    const struct registry_root *root = wanted->root;
    const struct location top = request_locate(wanted, "%s", "");
    char path[PACKAGE_PATH_MAX];

    suites->count = 0;
    store_list_below(wanted->store, ENTRY_DOCUMENT, top.key, (size_t)4 * SUITES_MAX, note_document,
                     &(struct census){suites, strlen(top.key)});
    for (uint32_t i = 0; i < root->suite_count; i++) {
        TEXT_FORMAT(path, "dists/%s/", root->suites[i]);
        add_path(suites, slice_of(path));
    }
}

static struct location locate(const struct suite *suite, struct slice name)
{
    return request_locate(suite->wanted, "%.*s%.*s", SLICE_ARGS(suite->path), SLICE_ARGS(name));
}

static int need_release(const struct suite *suite, enum freshness freshness, struct object *object)
{
    static const char *const names[] = {"InRelease", "Release"};
    int status = -ENOENT;

    for (size_t i = 0; status == -ENOENT && i < ARRAY_SIZE(names); i++) {
        const struct location location = locate(suite, slice_of(names[i]));
        struct document document;
        status = request_need_document(suite->wanted, &location, NULL, freshness, &document);
        *object = document.object;
    }
    return status;
}

int suite_open(struct suite *suite, const struct wanted *wanted, struct slice path,
               enum freshness freshness)
{
    struct object object;

    *suite = (struct suite){.wanted = wanted, .path = path};

    /*
     * Try the store first, so that an archive with only a Release is not asked for InRelease each
     * time.
     */
    int status = freshness == FRESH_NOW ? -ENOENT : need_release(suite, FRESH_AT_HAND, &object);
    if (status == -ENOENT && freshness != FRESH_AT_HAND)
        status = need_release(suite, freshness, &object);
    if (status == 0)
        status = request_map(wanted, &object, &suite->mapping);
    suite->release = release_parse(suite->mapping);
    return status;
}

void suite_close(struct suite *suite)
{
    file_unmap(&suite->mapping);
}

int suite_get_index(const struct suite *suite, struct slice name, const struct object *object,
                    suite_getter *get)
{
    char by_hash[PACKAGE_PATH_MAX];
    struct location location;
    int status = -ENOENT;

    if (release_offers_by_hash(&suite->release) && !slice_contains(name, "by-hash/")) {
        TEXT_FORMAT(by_hash, "%.*sby-hash/SHA256/%s", SLICE_ARGS(path_directory(name)),
                    digest_format(&object->digest).text);
        location = locate(suite, slice_of(by_hash));
        status = get(suite->wanted, &location, object);
    }
    location = locate(suite, name);
    return status == -ENOENT ? get(suite->wanted, &location, object) : status;
}
