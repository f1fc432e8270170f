#include "pkgcache/ecosystems/npm/paths.h"

#include "lib/base/text.h"
#include "lib/package/layout.h"

struct slice npm_take_name(struct slice *rest)
{
    const struct slice path = *rest;
    struct slice part = {0};

    if (!slice_next(rest, '/', &part) ||
        (slice_starts_with(part, "@") && !slice_next(rest, '/', &part)))
        return SLICE("");
    return strchr("-._", path.data[0]) || slice_contains(part, "@")
               ? SLICE("")
               : slice_head(path, (size_t)(part.data - path.data) + part.size);
}

bool npm_is_name(struct slice text)
{
    struct slice rest = text;

    return text.size > 0 && slice_equal(npm_take_name(&rest), text);
}

static bool set_tarball(struct npm_tarball *tarball, struct slice scope, struct slice name,
                        struct slice version)
{
    return package_version_is_valid(version) && TEXT_COPY(tarball->version, version) &&
           TEXT_FORMAT(tarball->name, "%.*s%s%.*s", SLICE_ARGS(scope), scope.size ? "/" : "",
                       SLICE_ARGS(name)) &&
           npm_is_name(slice_of(tarball->name));
}

static struct slice take_scope(struct slice *path)
{
    struct slice before = *path;
    const struct slice scope = layout_take_last(&before);

    if (!slice_starts_with(scope, "@"))
        return SLICE("");
    *path = before;
    return scope;
}

/* NAME/-/[@SCOPE/]SHORT_NAME-VERSION.tgz */
static bool parse_usual(struct slice path, struct npm_tarball *tarball)
{
    struct slice file = layout_take_last(&path);

    take_scope(&path);
    if (!slice_is(layout_take_last(&path), "-"))
        return false;

    const struct slice name = layout_take_last(&path);
    if (!slice_equal(slice_head(file, name.size), name))
        return false;
    file = slice_skip(file, name.size);
    return slice_strip_prefix(&file, "-") && slice_strip_suffix(&file, ".tgz") &&
           set_tarball(tarball, take_scope(&path), name, file);
}

static bool starts_like_version(struct slice text)
{
    return take_digits(&text).size > 0 && slice_strip_prefix(&text, ".") &&
           take_digits(&text).size > 0;
}

/* NAME/[-/]VERSION/FILE and NAME/[-/]VERSION.tgz */
static bool parse_version_segment(struct slice path, struct npm_tarball *tarball)
{
    struct slice version = layout_take_last(&path);

    if (!starts_like_version(version) || !slice_strip_suffix(&version, ".tgz"))
        version = layout_take_last(&path);
    slice_strip_suffix(&path, "/-");

    const struct slice name = layout_take_last(&path);
    return starts_like_version(version) && set_tarball(tarball, take_scope(&path), name, version);
}

/* SHORT_NAME-VERSION.tgz in any directory, of which one may be the scope. */
static bool parse_file_name(struct slice path, struct npm_tarball *tarball)
{
    struct slice file = layout_take_last(&path), scope = {0}, name, version;

    while (path.size > 0 && (scope = take_scope(&path)).size == 0)
        layout_take_last(&path);
    return slice_strip_suffix(&file, ".tgz") && layout_split_version(file, '-', &name, &version) &&
           set_tarball(tarball, scope, name, version);
}

bool npm_parse_tarball_path(struct slice path, struct npm_tarball *tarball)
{
    struct slice rest = path;

    /* A package's own name may end like a tarball's. */
    if (npm_take_name(&rest).size > 0 && rest.size == 0)
        return false;
    return parse_usual(path, tarball) || parse_version_segment(path, tarball) ||
           parse_file_name(path, tarball);
}

/* NAME/WORD asks for a version or a tag, unless the word is as long as a hash. */
bool npm_may_be_opaque_tarball(struct slice path)
{
    enum {
        HASH_SIZE_MIN = 32
    };

    npm_take_name(&path);
    return slice_contains(path, "/") || path.size >= HASH_SIZE_MIN;
}

enum npm_tarball_url npm_classify_tarball_url(const struct registry *registry, struct slice link,
                                              struct slice name, struct slice version,
                                              struct npm_tarball_path *path)
{
    char decoded[REGISTRY_URL_MAX + PACKAGE_PATH_MAX];
    struct npm_tarball tarball;
    struct url url;

    slice_cut(link, '#', &link, NULL);

    const bool has_query = slice_cut(link, '?', &link, NULL);
    if (url_parse(link, &url) < 0 || url_decode(url.path, decoded, sizeof(decoded)) < 0)
        return TARBALL_URL_FOREIGN;

    const struct slice relative =
        registry_match(registry, &url.authority, slice_of(decoded)).relative_path;
    if (!package_path_is_valid(relative) || slice_starts_with(relative, "-/"))
        return TARBALL_URL_FOREIGN;
    if (npm_parse_tarball_path(relative, &tarball))
        return slice_is(name, tarball.name) && slice_is(version, tarball.version)
                   ? TARBALL_URL_NAMED
                   : TARBALL_URL_FOREIGN;
    /* A query may be all that tells one tarball from another. */
    return !has_query && npm_may_be_opaque_tarball(relative) && TEXT_COPY(path->text, relative)
               ? TARBALL_URL_OPAQUE
               : TARBALL_URL_FOREIGN;
}
