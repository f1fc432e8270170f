/*
 * The search avoids the network for as long as it can. It tries the stored indexes, then a stored
 * copy of the package that an earlier index listed, and only then fetches indexes. Fetching is
 * needed because a guest whose package lists came with its image never asks for an index.
 */
#include "pkgcache/ecosystems/apt/search.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/package/stanza.h"
#include "pkgcache/ecosystems/apt/packages.h"
#include "pkgcache/ecosystems/apt/suite.h"

/* For a package of architecture "all", this architecture's index is fetched. */
#define GUEST_ARCHITECTURE "amd64"

static const struct index_format format = {"apt", .build_catalog = apt_build_catalog};

struct apt_search {
    const struct request_run *run;
    struct catalog_item guess; /* guessed from the file's name */
    bool may_fetch;
    int failure; /* the failure that kept an index from being searched, or 0 */

    struct catalog_item found;
    struct slice catalog; /* the mapping that `found` points into */
    char distribution[2 * REGISTRY_WORD_MAX];
};

static void release_search(struct apt_search *search)
{
    file_unmap(&search->catalog);
}

static void name_package(const struct request_run *run, struct slice vendor,
                         const struct catalog_item *item)
{
    struct purl purl = purl_for(ECOSYSTEM_APT, item->package.name, item->package.version);

    purl.name_space = registry_name_is_valid(vendor)
                          ? vendor
                          : slice_of(ecosystem_describe(ECOSYSTEM_APT)->purl_default_vendor);
    purl_qualify(&purl, "arch", item->extra);
    request_name_package(run, &purl);
}

/* NAME_VERSION_ARCHITECTURE.deb, or a source's NAME_VERSION.dsc and the like. */
static struct catalog_item guess_from_name(struct slice path)
{
    struct catalog_item guess = {.extra = SLICE("source"), .package.name = path_base(path)};
    struct slice *name = &guess.package.name, *version = &guess.package.version;
    struct slice stem = *name, suffix = {0};

    slice_cut_last(*name, '.', &stem, &suffix);
    if (slice_ends_with(suffix, "deb")) {
        *name = stem;
        guess.extra = SLICE("all");
    }
    if (slice_cut(*name, '_', name, version) && slice_ends_with(suffix, "deb"))
        slice_cut_last(*version, '_', version, &guess.extra);
    return guess;
}

/* Uses OSV's names: "Debian:12" for all point releases and pockets of 12, and "Ubuntu:24.04". */
static void name_distribution(struct apt_search *search, struct slice release)
{
    const struct slice origin = stanza_field(release, "Origin");
    struct slice rest = stanza_field(release, "Version");
    struct slice version = SLICE("");

    if (slice_is(origin, "Ubuntu"))
        version = rest;
    else if (slice_is(origin, "Debian"))
        version = take_digits(&rest);
    TEXT_FORMAT(search->distribution, "%s%s%.*s", slice_is(origin, "Ubuntu") ? "Ubuntu" : "Debian",
                version.size > 0 ? ":" : "", SLICE_ARGS(version));
    search->found.package.distribution = slice_of(search->distribution);
}

/*
 * The search functions return 1 if they found the package, 0 if not, or -EAGAIN. This function
 * turns any other failure into 0, and remembers it.
 */
static int skip_failure(struct apt_search *search, int status)
{
    if (status < 0 && status != -EAGAIN && status != -ENOENT)
        search->failure = status;
    return status == -EAGAIN ? status : 0;
}

/* `release` holds the fields of the index's Release, or is empty if there is no Release. */
static int search_index(struct apt_search *search, const struct store_object *index,
                        struct slice directory, struct slice stem, struct slice release)
{
    const struct cache_location location =
        request_locate(search->run, "%.*s%.*s", SLICE_ARGS(directory), SLICE_ARGS(stem));
    struct store_object catalog;
    int status = request_need_catalog(search->run, &format, index, &location, SLICE(""), &catalog);

    file_unmap(&search->catalog);
    if (status == 0)
        status = request_map(search->run, &catalog, &search->catalog);
    if (status < 0 || !catalog_find(search->catalog, search->run->path, &search->found))
        return skip_failure(search, status);
    name_package(search->run, stanza_field(release, "Origin"), &search->found);
    name_distribution(search, release);
    return 1;
}

static bool may_list(const struct apt_search *search, struct slice index)
{
    return path_is_index(index, slice_is(search->guess.extra, "source") ? "Sources" : "Packages");
}

/* An archive has hundreds of indexes. The package's name and path show which few could list it. */
static bool is_worth_fetching(const struct apt_search *search, struct slice index)
{
    struct slice architecture = search->guess.extra, component = {0};
    struct slice path = search->run->path;
    char needle[64];

    if (!slice_cut(index, '/', &component, NULL))
        return true;
    if (slice_contains(index, "debian-installer/") != slice_ends_with(path, ".udeb"))
        return false;
    TEXT_FORMAT(needle, "/%.*s/", SLICE_ARGS(component));
    if (!slice_contains(path, needle) && !slice_is(component, "main"))
        return false;
    TEXT_FORMAT(
        needle, "/binary-%.*s/",
        SLICE_ARGS(slice_is(architecture, "all") ? SLICE(GUEST_ARCHITECTURE) : architecture));
    return slice_is(architecture, "source") || slice_contains(index, needle);
}

static struct slice stem_of(struct slice index)
{
    struct slice suffix = {0};

    slice_cut(path_base(index), '.', NULL, &suffix);
    return slice_head(index, index.size - (suffix.size > 0 ? suffix.size + 1 : 0));
}

static bool is_stored(const struct apt_search *search, const struct store_object *index)
{
    return store_has(search->run->store, index) || request_has_catalog(search->run, &format, index);
}

/*
 * A Release lists each index in several compressions, not all of which need exist. The first round
 * looks for a stored one, and the second fetches.
 */
static int fetch_any_compression(struct apt_search *search, const struct apt_suite *suite,
                                 struct slice stem, struct store_object *index)
{
    static const char *const suffixes[] = {".xz", ".zst", ".gz", ".bz2", ""};
    char name[PACKAGE_PATH_MAX];
    int status = -ENOENT;

    for (size_t i = 0; status == -ENOENT && i < 2 * ARRAY_SIZE(suffixes); i++) {
        TEXT_FORMAT(name, "%.*s%s", SLICE_ARGS(stem), suffixes[i % ARRAY_SIZE(suffixes)]);
        if (!release_find(&suite->release, slice_of(name), index))
            continue;
        if (is_stored(search, index))
            status = 0;
        else if (i >= ARRAY_SIZE(suffixes))
            status = suite_get_index(suite, slice_of(name), index, request_need_object);
    }
    return status;
}

static int search_release(struct apt_search *search, const struct apt_suite *suite)
{
    struct slice lines = suite->release.files, name, previous = {0};
    struct store_object index;
    int status = 0;

    while (status == 0 && release_next_file(&lines, &name, &index)) {
        if (!may_list(search, name) || slice_equal(stem_of(name), previous))
            continue;
        if (search->may_fetch ? !is_worth_fetching(search, name) : !is_stored(search, &index))
            continue;
        previous = stem_of(name);
        status = search->may_fetch ? fetch_any_compression(search, suite, previous, &index) : 0;
        status = status < 0
                     ? skip_failure(search, status)
                     : search_index(search, &index, suite->path, previous, suite->release.fields);
    }
    return status;
}

/* Searches a repository that has no Release, which apt accepts only if it is marked as trusted. */
static int search_bare_indexes(struct apt_search *search, struct slice directory)
{
    static const char *const names[] = {"Packages.xz", "Packages.gz", "Packages"};
    struct stored_document index;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const struct cache_location location =
            request_locate(search->run, "%.*s%s", SLICE_ARGS(directory), names[i]);
        if (request_need_document(search->run, &location, NULL, FRESHNESS_STORED_ONLY, &index) == 0)
            return search_index(search, &index.object, directory, SLICE("Packages"), SLICE(""));
    }
    return 0;
}

static int search_suites(struct apt_search *search, const struct apt_suite_paths *suites)
{
    int status = 0;

    for (size_t i = 0; status == 0 && !search->failure && i < suites->count; i++) {
        CLEANUP(suite_close) struct apt_suite suite = {0};
        status = suite_open(&suite, search->run, slice_of(suites->paths[i]),
                            search->may_fetch ? FRESHNESS_REVALIDATE : FRESHNESS_STORED_ONLY);
        if (status == -ENOENT)
            status = search_bare_indexes(search, suite.path);
        else
            status = status < 0 ? skip_failure(search, status) : search_release(search, &suite);
    }
    return status;
}

int search_serve_package(const struct request_run *run)
{
    CLEANUP(release_search)
    struct apt_search search = {.run = run, .guess = guess_from_name(run->path)};
    struct package_artifact artifact = {.location =
                                            request_locate(run, "%.*s", SLICE_ARGS(run->path))};
    struct apt_suite_paths suites;
    int status = request_serve_stored(run, &artifact.location, true);

    if (status != -ENOENT)
        return status;
    name_package(run, SLICE(""), &search.guess);
    suites_list(run, &suites);
    status = search_suites(&search, &suites);
    if (status == 0 && store_find(run->store, artifact.location.key))
        return request_serve_stored(run, &artifact.location, false);
    search.may_fetch = true;
    search.failure = 0; /* the registry may have replaced a bad stored index */
    if (status == 0)
        status = search_suites(&search, &suites);
    if (status == 0)
        return search.failure ? search.failure
                              : request_refuse(run, REASON_NOT_IN_REGISTRY,
                                               "if your lists are old, run apt-get update");
    artifact.package = search.found.package;
    TEXT_COPY(artifact.url, slice_of(location_url(&artifact.location)));
    return status < 0 ? status : request_serve_artifact(run, &artifact);
}
