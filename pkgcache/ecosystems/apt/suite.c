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

static void add_path(struct apt_suite_paths *suites, struct slice path)
{
    for (size_t i = 0; i < suites->count; i++)
        if (slice_is(path, suites->paths[i]))
            return;
    if (suites->count < SUITES_MAX)
        text_copy(suites->paths[suites->count++], PACKAGE_PATH_MAX, path);
}

struct apt_suite_scan {
    struct apt_suite_paths *suites;
    size_t root_size;
};

static void note_document(void *context, const struct store_row *row)
{
    const struct apt_suite_scan *scan = context;
    char path[PACKAGE_PATH_MAX];

    if (url_decode(slice_skip(slice_of(row->key), scan->root_size), path, sizeof(path)) == 0)
        add_path(scan->suites, path_directory(slice_of(path)));
}

void suites_list(const struct request_run *run, struct apt_suite_paths *suites)
{
    const struct registry_root *root = run->root;
    const struct cache_location top = request_locate(run, "%s", "");
    char path[PACKAGE_PATH_MAX];

    suites->count = 0;
    store_list_below(run->store, ENTRY_DOCUMENT, top.key, (size_t)4 * SUITES_MAX, note_document,
                     &(struct apt_suite_scan){suites, strlen(top.key)});
    for (uint32_t i = 0; i < root->suite_count; i++) {
        TEXT_FORMAT(path, "dists/%s/", root->suites[i]);
        add_path(suites, slice_of(path));
    }
}

static struct cache_location locate(const struct apt_suite *suite, struct slice name)
{
    return request_locate(suite->run, "%.*s%.*s", SLICE_ARGS(suite->path), SLICE_ARGS(name));
}

static int need_release(const struct apt_suite *suite, enum document_freshness freshness,
                        struct store_object *object)
{
    static const char *const names[] = {"InRelease", "Release"};
    int status = -ENOENT;

    for (size_t i = 0; status == -ENOENT && i < ARRAY_SIZE(names); i++) {
        const struct cache_location location = locate(suite, slice_of(names[i]));
        struct stored_document document;
        status = request_need_document(suite->run, &location, NULL, freshness, &document);
        *object = document.object;
    }
    return status;
}

int suite_open(struct apt_suite *suite, const struct request_run *run, struct slice path,
               enum document_freshness freshness)
{
    struct store_object object;

    *suite = (struct apt_suite){.run = run, .path = path};

    /*
     * Try the store first, so that an archive with only a Release is not asked for InRelease each
     * time.
     */
    int status = freshness == FRESHNESS_REVALIDATE
                     ? -ENOENT
                     : need_release(suite, FRESHNESS_STORED_ONLY, &object);
    if (status == -ENOENT && freshness != FRESHNESS_STORED_ONLY)
        status = need_release(suite, freshness, &object);
    if (status == 0)
        status = request_map(run, &object, &suite->mapping);
    suite->release = release_parse(suite->mapping);
    return status;
}

void suite_close(struct apt_suite *suite)
{
    file_unmap(&suite->mapping);
}

int suite_get_index(const struct apt_suite *suite, struct slice name,
                    const struct store_object *object, suite_getter *get)
{
    char by_hash[PACKAGE_PATH_MAX];
    struct cache_location location;
    int status = -ENOENT;

    if (release_offers_by_hash(&suite->release) && !slice_contains(name, "by-hash/")) {
        TEXT_FORMAT(by_hash, "%.*sby-hash/SHA256/%s", SLICE_ARGS(path_directory(name)),
                    digest_format(&object->digest).text);
        location = locate(suite, slice_of(by_hash));
        status = get(suite->run, &location, object);
    }
    location = locate(suite, name);
    return status == -ENOENT ? get(suite->run, &location, object) : status;
}
