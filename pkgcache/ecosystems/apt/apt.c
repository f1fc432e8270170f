/*
 * Debian archives. A Release file gives the hashes of the indexes, and an index gives the hashes of
 * the packages. Only Release files are taken on trust; any other file is served only if its hash
 * matches. Each sandbox is checked against the Release that it was given, so a mirror's update
 * never mixes new files with old ones.
 */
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
static struct slice choose_suite(const struct wanted *wanted)
{
    struct slice path = wanted->path, rest = path;
    struct slice best = {0};
    struct suite_paths suites;

    if (slice_strip_prefix(&rest, "dists/") && slice_cut(rest, '/', NULL, &rest))
        best = slice_head(path, path.size - rest.size);
    suites_list(wanted, &suites);
    for (size_t i = 0; i < suites.count; i++)
        if (slice_starts_with(path, suites.paths[i]) && strlen(suites.paths[i]) >= best.size)
            best = slice_head(path, strlen(suites.paths[i]));
    return best.data ? best : path_directory(path);
}

static int serve_document(const struct wanted *wanted)
{
    const struct location location = request_locate(wanted, "%.*s", SLICE_ARGS(wanted->path));
    return request_serve_document(wanted, &location, FRESH_NOW, "application/octet-stream");
}

static int serve_index(const struct wanted *wanted)
{
    CLEANUP(suite_close) struct suite suite = {0};
    struct object object;

    /*
     * Patches have an index of their own. Without them, apt fetches the full index, which is
     * cached.
     */
    if (slice_contains(wanted->path, ".diff/"))
        return request_refuse(wanted, REASON_NOT_IN_REGISTRY, "only whole indexes are served");

    int status = suite_open(&suite, wanted, choose_suite(wanted), FRESH_AS_SEEN);
    if (status == -ENOENT && path_is_index(wanted->path, "Packages"))
        return serve_document(wanted);
    if (status < 0)
        return status;

    struct slice name = slice_skip(wanted->path, suite.path.size);
    if (!release_find(&suite.release, name, &object))
        return request_refuse(wanted, REASON_NOT_IN_REGISTRY, "its Release does not list it");
    return suite_get_index(&suite, name, &object, request_serve_index);
}

static int serve(struct wanted *wanted)
{
    if (is_release(wanted->path))
        return serve_document(wanted);
    return is_package(wanted->path) ? search_serve_package(wanted) : serve_index(wanted);
}

const struct ecosystem_calls apt_handler = {.serve = serve};
