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

static const struct index_format format = {"apt", .catalogue = apt_catalogue};

struct search {
    const struct wanted *wanted;
    struct item guess; /* guessed from the file's name */
    bool may_fetch;
    int trouble; /* the failure that kept an index from being searched, or 0 */

    struct item found;
    struct slice catalog; /* the mapping that `found` points into */
    char distribution[2 * REGISTRY_WORD_MAX];
};

static void release_search(struct search *search)
{
    file_unmap(&search->catalog);
}

static void name_package(const struct wanted *wanted, struct slice vendor, const struct item *item)
{
    struct purl purl = purl_for(ECOSYSTEM_APT, item->package.name, item->package.version);

    purl.space = registry_is_word(vendor) ? vendor : SLICE("debian");
    purl_qualify(&purl, "arch", item->extra);
    request_name_package(wanted, &purl);
}

/* NAME_VERSION_ARCHITECTURE.deb, or a source's NAME_VERSION.dsc and the like. */
static struct item guess_from_name(struct slice path)
{
    struct item guess = {.extra = SLICE("source"), .package.name = path_base(path)};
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
static void name_distribution(struct search *search, struct slice release)
{
    const struct slice origin = stanza_field(release, "Origin");
    struct slice rest = stanza_field(release, "Version");
    const struct slice version = slice_is(origin, "Ubuntu")   ? rest
                                 : slice_is(origin, "Debian") ? take_digits(&rest)
                                                              : SLICE("");

    TEXT_FORMAT(search->distribution, "%s%s%.*s", slice_is(origin, "Ubuntu") ? "Ubuntu" : "Debian",
                version.size > 0 ? ":" : "", SLICE_ARGS(version));
    search->found.package.distribution = slice_of(search->distribution);
}

/*
 * The search functions return 1 if they found the package, 0 if not, or -EAGAIN. This function
 * turns any other failure into 0, and remembers it.
 */
static int pass_over(struct search *search, int status)
{
    if (status < 0 && status != -EAGAIN && status != -ENOENT)
        search->trouble = status;
    return status == -EAGAIN ? status : 0;
}

/* `release` holds the fields of the index's Release, or is empty if there is no Release. */
static int search_index(struct search *search, const struct object *index, struct slice directory,
                        struct slice stem, struct slice release)
{
    const struct location place =
        request_locate(search->wanted, "%.*s%.*s", SLICE_ARGS(directory), SLICE_ARGS(stem));
    struct object catalog;
    int status = request_need_catalog(search->wanted, &format, index, &place, SLICE(""), &catalog);

    file_unmap(&search->catalog);
    if (status == 0)
        status = request_map(search->wanted, &catalog, &search->catalog);
    if (status < 0 || !catalog_find(search->catalog, search->wanted->path, &search->found))
        return pass_over(search, status);
    name_package(search->wanted, stanza_field(release, "Origin"), &search->found);
    name_distribution(search, release);
    return 1;
}

static bool may_list(const struct search *search, struct slice index)
{
    return path_is_index(index, slice_is(search->guess.extra, "source") ? "Sources" : "Packages");
}

/* An archive has hundreds of indexes. The package's name and path show which few could list it. */
static bool is_worth_fetching(const struct search *search, struct slice index)
{
    struct slice architecture = search->guess.extra, component = {0};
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
           request_has_catalog(search->wanted, &format, index);
}

/*
 * A Release lists each index in several compressions, not all of which need exist. The first round
 * looks for a stored one, and the second fetches.
 */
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
        status = status < 0
                     ? pass_over(search, status)
                     : search_index(search, &index, suite->path, previous, suite->release.fields);
    }
    return status;
}

/* Searches a repository that has no Release, which apt accepts only if it is marked as trusted. */
static int search_bare_indexes(struct search *search, struct slice directory)
{
    static const char *const names[] = {"Packages.xz", "Packages.gz", "Packages"};
    struct document index;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const struct location location =
            request_locate(search->wanted, "%.*s%s", SLICE_ARGS(directory), names[i]);
        if (request_need_document(search->wanted, &location, NULL, FRESH_AT_HAND, &index) == 0)
            return search_index(search, &index.object, directory, SLICE("Packages"), SLICE(""));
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
    CLEANUP(release_search)
    struct search search = {.wanted = wanted, .guess = guess_from_name(wanted->path)};
    struct artifact artifact = {.place = request_locate(wanted, "%.*s", SLICE_ARGS(wanted->path))};
    struct suite_paths suites;
    int status = request_serve_stored(wanted, &artifact.place, true);

    if (status != -ENOENT)
        return status;
    name_package(wanted, SLICE(""), &search.guess);
    suites_list(wanted, &suites);
    status = search_suites(&search, &suites);
    if (status == 0 && store_find(wanted->store, artifact.place.key))
        return request_serve_stored(wanted, &artifact.place, false);
    search.may_fetch = true;
    search.trouble = 0; /* the registry may have replaced a bad stored index */
    if (status == 0)
        status = search_suites(&search, &suites);
    if (status == 0)
        return search.trouble ? search.trouble
                              : request_refuse(wanted, REASON_NOT_IN_REGISTRY,
                                               "if your lists are old, run apt-get update");
    artifact.package = search.found.package;
    TEXT_COPY(artifact.url, slice_of(location_url(&artifact.place)));
    return status < 0 ? status : request_serve_artifact(wanted, &artifact);
}
