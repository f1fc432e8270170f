#include "lib/package/ecosystems/npm/layout.h"

/* Takes NAME or @SCOPE/NAME off the end of the path. */
static struct slice take_name(struct slice *path)
{
    const struct slice whole = *path;
    const struct slice name = layout_take_last(path);
    struct slice before_scope = *path;
    const struct slice scope = layout_take_last(&before_scope);

    if (!slice_starts_with(scope, "@"))
        return name;
    *path = before_scope;
    return slice_skip(whole, whole.size - name.size - 1 - scope.size);
}

/* Returns the version in NAME-VERSION.tgz, or an empty slice. */
static struct slice version_in(struct slice file, struct slice name)
{
    struct slice version = {0};

    slice_cut_last(name, '/', NULL, &name);
    if (!slice_strip_suffix(&file, ".tgz"))
        return version;
    /* Skip the name first, because it may itself hold something like a version. */
    if (slice_equal(slice_head(file, name.size), name))
        file = slice_skip(file, name.size);
    layout_split_version(file, '-', &name, &version);
    return version;
}

/*
 *     NAME/-/FILE                    most registries
 *     @SCOPE/NAME/-/@SCOPE/FILE      Artifactory and GitLab
 *     download/NAME/VERSION/HASH     GitHub Packages
 *     packages/NAME/VERSION/FILE     cnpm's mirrors
 *     NAME/download/FILE             cnpm's older servers, and many ordinary sites
 */
bool npm_recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, name, version;
    const struct slice file = layout_take_last(&path);
    struct slice parent = layout_take_last(&path);

    if (slice_starts_with(parent, "@"))
        parent = layout_take_last(&path);
    name = take_name(&path);
    version = version_in(file, name);
    if (slice_is(parent, "download")) {
        match->is_doubtful = true;
    } else if (!slice_is(parent, "-")) {
        const bool is_github = slice_is(layout_take_last(&path), "download") &&
                               slice_starts_with(name, "@") && slice_contains(parent, ".");
        const bool is_cnpm = slice_starts_with(request->path, "packages/") && path.size == 0 &&
                             slice_equal(version, parent);
        version = is_github || is_cnpm ? parent : SLICE("");
        match->is_doubtful = is_github && slice_contains(file, ".");
    }

    struct slice short_name = name;
    slice_cut_last(name, '/', NULL, &short_name);
    return version.size > 0 &&
           layout_found(match, name, version, "%.*s/-/%.*s-%.*s.tgz", SLICE_ARGS(name),
                        SLICE_ARGS(short_name), SLICE_ARGS(version));
}
