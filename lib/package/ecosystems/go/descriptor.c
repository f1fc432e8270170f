/* Go module proxies. */
#include "lib/package/ecosystems/go/escape.h"
#include "lib/package/ecosystems/go/sum_database.h"
#include "lib/package/layout.h"

/* A module's path starts with a host name, which a mirror's prefix seldom looks like. */
static struct slice skip_prefix(struct slice path)
{
    struct slice first, rest;

    while (slice_cut(path, '/', &first, &rest) && !slice_contains(first, "."))
        path = rest;
    return path;
}

/* MODULE/@v/VERSION.zip */
static bool recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, file = layout_take_last(&path);
    struct package_name name, longest, version;

    if (!slice_strip_suffix(&file, ".zip") || !slice_is(layout_take_last(&path), "@v"))
        return false;

    const struct slice module = skip_prefix(path);
    if (!go_unescape(module, &name))
        TEXT_COPY(name.text, module);
    if (!go_unescape(file, &version))
        TEXT_COPY(version.text, file);
    if (!layout_found(match, slice_of(name.text), slice_of(version.text), "%.*s/@v/%.*s.zip",
                      SLICE_ARGS(module), SLICE_ARGS(file)))
        return false;
    layout_add_longest_name(match, go_unescape(path, &longest) ? slice_of(longest.text) : path);
    return true;
}

const struct ecosystem_descriptor go_ecosystem = {
    .name = "go",
    .name_punctuation = "/._-~+",
    .compare = semver_compare,
    .short_version_is_prefix = true,
    .never_runs_code = true,
    .purl_type = "golang",
    .recognise = recognise,
    .usual_path = "",
    .unescaped_in_path = "/@!",
    .public_url = "https://proxy.golang.org",
    .public_hosts = "proxy.golang.org",
    .public_sum_database = "https://" GO_SUM_DATABASE,
    .public_sum_index = "https://index.golang.org",
    .osv_feeds = {"Go"},
};
