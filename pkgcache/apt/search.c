/*
 * The search asks upstream as late as it can. First come the indexes at hand, then the files that
 * earlier indexes listed, and only then does it fetch: a guest whose lists came with its image asks
 * for packages without ever asking for an index.
 */
#include "pkgcache/apt/search.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/package/stanza.h"
#include "pkgcache/apt/catalog.h"
#include "pkgcache/apt/suite.h"

/* Whose index is fetched for a package that suits every architecture. */
#define GUEST_ARCHITECTURE "amd64"

struct search {
    const struct wanted *wanted;
    struct catalog_item guess; /* from the file's name */
    bool may_fetch;
    struct object found;
    int trouble; /* why an index could not be searched */
};

static void name_package(struct request *request, struct slice vendor,
                         const struct catalog_item *item)
{
    char storage[PURL_MAX], lower[REGISTRY_WORD_MAX];
    struct buffer purl = BUFFER_IN(storage);

    TEXT_COPY(lower, registry_is_word(vendor) ? vendor : SLICE("debian"));
    for (char *c = lower; *c; c++)
        *c = ascii_lower(*c);
    buffer_format(&purl, "pkg:deb/%s/", lower);
    url_encode(&purl, slice_head(item->name, 80), "");
    buffer_add_text(&purl, item->version.size > 0 ? "@" : "");
    url_encode(&purl, slice_head(item->version, 60), ":");
    buffer_add_text(&purl, "?arch=");
    url_encode(&purl, slice_head(item->architecture, 12), "");
    INVARIANT(buffer_text(&purl));
    request_name_package(request, storage);
}

/* NAME_VERSION_ARCHITECTURE.deb, or a source's NAME_VERSION.dsc and the like. */
static struct catalog_item guess_from_name(struct slice path)
{
    struct catalog_item guess = {.name = path_base(path), .architecture = SLICE("source")};
    struct slice stem = guess.name, suffix = {0};

    slice_cut_last(guess.name, '.', &stem, &suffix);
    if (slice_ends_with(suffix, "deb")) {
        guess.name = stem;
        guess.architecture = SLICE("all");
    }
    if (slice_cut(guess.name, '_', &guess.name, &guess.version) && slice_ends_with(suffix, "deb"))
        slice_cut_last(guess.version, '_', &guess.version, &guess.architecture);
    return guess;
}

/* The functions that search return 1 when they have found it, 0 when not, or -EAGAIN. */
static int pass_over(struct search *search, int status)
{
    if (status < 0 && status != -EAGAIN && status != -ENOENT)
        search->trouble = status;
    return status == -EAGAIN ? status : 0;
}

static int search_index(struct search *search, const struct object *index, struct slice vendor)
{
    struct request *request = search->wanted->request;
    CLEANUP(file_unmap) struct slice catalog = {0};
    struct catalog_item item;
    struct object derived;
    int status = request_need_derived(request, CATALOG_KIND, index, catalog_build, &derived);

    if (status == 0)
        status = request_map(request, &derived, &catalog);
    if (status < 0 || !catalog_find(catalog, search->wanted->path, &item))
        return pass_over(search, status);
    name_package(request, vendor, &item);
    search->found = item.object;
    return 1;
}

static bool may_list(const struct search *search, struct slice index)
{
    return path_is_index(index,
                         slice_is(search->guess.architecture, "source") ? "Sources" : "Packages");
}

/* An archive has hundreds of indexes. The file's name and place say which few are worth it. */
static bool is_worth_fetching(const struct search *search, struct slice index)
{
    struct slice architecture = search->guess.architecture, component = {0};
    struct slice path = search->wanted->path;
    char wanted[64];

    if (!slice_cut(index, '/', &component, NULL))
        return true;
    if (slice_contains(index, "debian-installer/") != slice_ends_with(path, ".udeb"))
        return false;
    TEXT_FORMAT(wanted, "/%.*s/", SLICE_ARGS(component));
    if (!slice_contains(path, wanted) && !slice_is(component, "main"))
        return false;
    TEXT_FORMAT(
        wanted, "/binary-%.*s/",
        SLICE_ARGS(slice_is(architecture, "all") ? SLICE(GUEST_ARCHITECTURE) : architecture));
    return slice_is(architecture, "source") || slice_contains(index, wanted);
}

static struct slice stem_of(struct slice index)
{
    struct slice suffix = {0};

    slice_cut(path_base(index), '.', NULL, &suffix);
    return slice_head(index, index.size - (suffix.size > 0 ? suffix.size + 1 : 0));
}

static bool is_at_hand(const struct search *search, const struct object *index)
{
    return store_has(search->wanted->store, index) ||
           request_has_derived(search->wanted->request, CATALOG_KIND, index);
}

/* Each index is listed in several compressions, not all of which need exist. One is enough. */
static int fetch_any_form(struct search *search, const struct suite *suite, struct slice stem,
                          struct object *index)
{
    static const char *const suffixes[] = {".xz", ".zst", ".gz", ".bz2", ""};
    char name[PACKAGE_PATH_MAX];
    int status = -ENOENT;

    for (size_t i = 0; status == -ENOENT && i < 2 * ARRAY_SIZE(suffixes); i++) {
        TEXT_FORMAT(name, "%.*s%s", SLICE_ARGS(stem), suffixes[i % ARRAY_SIZE(suffixes)]);
        if (!release_find(&suite->release, slice_of(name), index))
            continue;
        if (is_at_hand(search, index))
            status = 0;
        else if (i >= ARRAY_SIZE(suffixes))
            status = suite_get_index(suite, slice_of(name), index, request_need_object);
    }
    return status;
}

static int search_release(struct search *search, const struct suite *suite)
{
    struct slice vendor = stanza_field(suite->release.fields, "Origin");
    struct slice lines = suite->release.files, name, previous = {0};
    struct object index;
    int status = 0;

    while (status == 0 && release_next_file(&lines, &name, &index)) {
        if (!may_list(search, name) || slice_equal(stem_of(name), previous))
            continue;
        if (search->may_fetch ? !is_worth_fetching(search, name) : !is_at_hand(search, &index))
            continue;
        previous = stem_of(name);
        status = search->may_fetch ? fetch_any_form(search, suite, previous, &index) : 0;
        status = status < 0 ? pass_over(search, status) : search_index(search, &index, vendor);
    }
    return status;
}

/* A repository with no Release, which apt takes only when it is told to trust it. */
static int search_bare_indexes(struct search *search, struct slice directory)
{
    static const char *const names[] = {"Packages.xz", "Packages.gz", "Packages"};
    char path[PACKAGE_PATH_MAX];
    struct object index;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        TEXT_FORMAT(path, "%.*s%s", SLICE_ARGS(directory), names[i]);
        if (request_need_document(search->wanted->request,
                                  request_locate(search->wanted, slice_of(path)).url, FRESH_AT_HAND,
                                  &index) == 0)
            return search_index(search, &index, SLICE(""));
    }
    return 0;
}

static int search_suites(struct search *search, const struct suite_paths *suites)
{
    int status = 0;

    for (size_t i = 0; status == 0 && !search->trouble && i < suites->count; i++) {
        CLEANUP(suite_close) struct suite suite = {0};
        status = suite_open(&suite, search->wanted, slice_of(suites->paths[i]),
                            search->may_fetch ? FRESH_NOW : FRESH_AT_HAND);
        if (status == -ENOENT)
            status = search_bare_indexes(search, suite.path);
        else
            status = status < 0 ? pass_over(search, status) : search_release(search, &suite);
    }
    return status;
}

int search_serve_package(const struct wanted *wanted)
{
    struct search search = {.wanted = wanted, .guess = guess_from_name(wanted->path)};
    struct location location = request_locate(wanted, wanted->path);
    struct suite_paths suites;
    struct entry known;

    name_package(wanted->request, SLICE(""), &search.guess);
    suites_list(wanted, &suites);

    int status = search_suites(&search, &suites);
    if (status == 0 && store_find_entry(wanted->store, location.url, &known)) {
        request_name_package(wanted->request, known.purl);
        return request_serve(wanted->request, location.url, &known.object);
    }
    search.may_fetch = true;
    if (status == 0)
        status = search_suites(&search, &suites);
    if (status != 0)
        return status < 0 ? status : request_serve(wanted->request, location.url, &search.found);
    return search.trouble ? search.trouble
                          : request_refuse(wanted->request, REASON_NOT_IN_REGISTRY,
                                           "if your lists are old, run apt-get update");
}
