/*
 * Debian archives. A Release file gives the hashes of the indexes, and an index gives the hashes of
 * the packages. Only Release files are taken on trust; any other file is served only if its hash
 * matches. Each sandbox is checked against the Release that it was given, so a mirror's update
 * never mixes new files with old ones.
 */
#include "pkgcache/ecosystems/apt/deb.h"
#include "pkgcache/ecosystems/apt/search.h"
#include "pkgcache/ecosystems/apt/suite.h"

static bool is_release(struct slice path)
{
    struct slice name = path_base(path);
    return (slice_is(name, "InRelease") || slice_is(name, "Release") ||
            slice_is(name, "Release.gpg")) &&
           !slice_contains(path, "/binary-");
}

static bool is_package(struct slice path)
{
    struct slice name = path_base(path);
    return slice_ends_with(name, "deb") || slice_ends_with(name, ".dsc") ||
           (slice_contains(name, "_") &&
            (slice_contains(name, ".tar.") || slice_ends_with(name, ".diff.gz")) &&
            !slice_contains(path, "/dep11/"));
}

/*
 * Returns the deepest known suite directory above the requested file, or else a guess from the
 * path.
 */
static struct slice choose_suite(const struct request_run *run)
{
    struct slice path = run->path, rest = path;
    struct slice best = {0};
    struct apt_suite_paths suites;

    if (slice_strip_prefix(&rest, "dists/") && slice_cut(rest, '/', NULL, &rest))
        best = slice_head(path, path.size - rest.size);
    suites_list(run, &suites);
    for (size_t i = 0; i < suites.count; i++)
        if (slice_starts_with(path, suites.paths[i]) && strlen(suites.paths[i]) >= best.size)
            best = slice_head(path, strlen(suites.paths[i]));
    return best.data ? best : path_directory(path);
}

static int serve_document(const struct request_run *run)
{
    const struct cache_location location = request_locate(run, "%.*s", SLICE_ARGS(run->path));
    return request_serve_document(run, &location, FRESHNESS_REVALIDATE, "application/octet-stream");
}

static int serve_index(const struct request_run *run)
{
    CLEANUP(suite_close) struct apt_suite suite = {0};
    struct store_object object;

    /*
     * Patches have an index of their own. Without them, apt fetches the full index, which is
     * cached.
     */
    if (slice_contains(run->path, ".diff/"))
        return request_refuse(run, REASON_NOT_IN_REGISTRY, "only whole indexes are served");

    int status = suite_open(&suite, run, choose_suite(run), FRESHNESS_PINNED);
    if (status == -ENOENT && path_is_index(run->path, "Packages"))
        return serve_document(run);
    if (status < 0)
        return status;

    struct slice name = slice_skip(run->path, suite.path.size);
    if (!release_find(&suite.release, name, &object))
        return request_refuse(run, REASON_NOT_IN_REGISTRY, "its Release does not list it");
    return suite_get_index(&suite, name, &object, request_serve_index);
}

static int serve(struct request_run *run)
{
    if (is_release(run->path))
        return serve_document(run);
    return is_package(run->path) ? search_serve_package(run) : serve_index(run);
}

const struct ecosystem_handler apt_handler = {.serve = serve, .examine = apt_examine};
