#include "pkgcache/apt/suite.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

struct slice path_base(struct slice path)
{
    slice_cut_last(path, '/', NULL, &path);
    return path;
}

static struct slice path_directory(struct slice path)
{
    return slice_head(path, path.size - path_base(path).size);
}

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

static void note_document(void *context, const char *url, const struct object *object)
{
    const struct census *census = context;
    char path[PACKAGE_PATH_MAX];

    (void)object;
    if (url_decode(slice_skip(slice_of(url), census->root_size + 1), path, sizeof(path)) == 0)
        add_path(census->suites, path_directory(slice_of(path)));
}

void suites_list(const struct wanted *wanted, struct suite_paths *suites)
{
    const struct registry_root *root = wanted->root;
    char path[PACKAGE_PATH_MAX];

    suites->count = 0;
    store_each_document(wanted->store, root->url, note_document,
                        &(struct census){suites, strlen(root->url)});
    for (uint32_t i = 0; i < root->suite_count; i++) {
        TEXT_FORMAT(path, "dists/%s/", root->suites[i]);
        add_path(suites, slice_of(path));
    }
}

static struct location locate(const struct suite *suite, struct slice name)
{
    char path[PACKAGE_PATH_MAX];

    TEXT_FORMAT(path, "%.*s%.*s", SLICE_ARGS(suite->path), SLICE_ARGS(name));
    return request_locate(suite->wanted, slice_of(path));
}

static int need_release(const struct suite *suite, enum freshness freshness, struct object *object)
{
    struct request *request = suite->wanted->request;
    int status =
        request_need_document(request, locate(suite, SLICE("InRelease")).url, freshness, object);

    return status != -ENOENT ? status
                             : request_need_document(request, locate(suite, SLICE("Release")).url,
                                                     freshness, object);
}

int suite_open(struct suite *suite, const struct wanted *wanted, struct slice path,
               enum freshness freshness)
{
    struct object object;

    *suite = (struct suite){.wanted = wanted, .path = path};

    /* An archive that has only Release is not asked for InRelease each time. */
    int status = freshness == FRESH_NOW ? -ENOENT : need_release(suite, FRESH_AT_HAND, &object);
    if (status == -ENOENT && freshness != FRESH_AT_HAND)
        status = need_release(suite, freshness, &object);
    if (status == 0)
        status = request_map(wanted->request, &object, &suite->mapping);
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
    struct request *request = suite->wanted->request;
    char by_hash[PACKAGE_PATH_MAX];
    int status = -ENOENT;

    if (release_offers_by_hash(&suite->release) && !slice_contains(name, "by-hash/")) {
        TEXT_FORMAT(by_hash, "%.*sby-hash/SHA256/%s", SLICE_ARGS(path_directory(name)),
                    digest_format(&object->digest).text);
        status = get(request, locate(suite, slice_of(by_hash)).url, object);
    }
    return status == -ENOENT ? get(request, locate(suite, name).url, object) : status;
}
