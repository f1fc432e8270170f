/* Python's package indexes. Names are normalised as in PEP 503. */
#include "lib/package/ecosystems/pypi/version.h"
#include "lib/package/layout.h"

/* NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM, which nothing but a wheel is called. */
static bool read_wheel(struct slice stem, struct slice *name, struct slice *version)
{
    for (size_t tags = 0; tags < 3; tags++)
        if (!slice_cut_last(stem, '-', &stem, NULL))
            return false;
    if (!slice_cut(stem, '-', name, version))
        return false;
    slice_cut(*version, '-', version, NULL);
    return true;
}

static bool is_hexadecimal(struct slice text, size_t size_min)
{
    for (size_t i = 0; i < text.size; i++)
        if (ascii_hex_value(text.data[i]) < 0)
            return false;
    return text.size >= size_min;
}

static bool is_same_project(struct slice a, struct slice b)
{
    return strcmp(ecosystem_normalise(ECOSYSTEM_PYPI, a).text,
                  ecosystem_normalise(ECOSYSTEM_PYPI, b).text) == 0;
}

/*
 * Any project's source is NAME-VERSION.tar.gz, so its directory must be one that indexes use:
 *
 *     packages/XX/XX/HASH      PyPI and its mirrors      +f/XXX/HASH     devpi
 *     packages/source/N/NAME   PyPI's older URLs         simple/NAME     static indexes
 *     packages/NAME/VERSION    Nexus
 */
static bool is_index_directory(struct slice path, struct slice name, struct slice version)
{
    const struct slice first = layout_take_last(&path), second = layout_take_last(&path),
                       third = layout_take_last(&path), fourth = layout_take_last(&path);

    if (is_same_project(first, name))
        return slice_is(second, "simple") || (second.size == 1 && slice_is(fourth, "packages"));
    if (slice_equal(first, version))
        return is_same_project(second, name) && slice_is_among(third, "packages simple");
    return is_hexadecimal(first, 8) && is_hexadecimal(second, 2) &&
           (slice_is(third, "+f") || (third.size == 2 && is_hexadecimal(third, 2)));
}

/* cnpm's mirrors keep npm's tarballs in packages/NAME/VERSION, with no prefix. */
static bool is_like_npm_mirror(struct slice directory)
{
    layout_take_last(&directory);
    layout_take_last(&directory);
    return slice_is(directory, "packages");
}

/* Old sources have hyphens in their names, and so could have a version there too. */
static bool read_source(struct slice stem, struct slice *name, struct slice *version,
                        struct layout_match *match)
{
    layout_add_splits(match, stem, '-');
    return layout_split_version(stem, '-', name, version) ||
           slice_cut_last(stem, '-', name, version);
}

static bool recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, name = {0}, version = {0};
    const struct slice file = layout_take_last(&path);
    struct slice stem = file;
    bool is_found = false;

    if (slice_strip_suffix(&stem, ".whl"))
        is_found = read_wheel(stem, &name, &version);
    else if (slice_strip_suffix(&stem, ".tar.gz") || slice_strip_suffix(&stem, ".zip") ||
             slice_strip_suffix(&stem, ".tar.bz2") ||
             (slice_strip_suffix(&stem, ".tgz") && !is_like_npm_mirror(path)))
        is_found =
            read_source(stem, &name, &version, match) && is_index_directory(path, name, version);
    return is_found && layout_found(match, slice_of(ecosystem_normalise(ECOSYSTEM_PYPI, name).text),
                                    version, "%.*s/%.*s", SLICE_ARGS(name), SLICE_ARGS(file));
}

/* The JSON API and attestations are beside the simple index, at pypi/ and integrity/. */
static bool lies_beside_root(struct slice path, struct slice root_path)
{
    layout_take_last(&root_path);
    if (!slice_equal(slice_head(path, root_path.size), root_path))
        return false;
    path = slice_skip(path, root_path.size);
    slice_strip_suffix(&path, "/");
    return (slice_starts_with(path, "/pypi/") && slice_ends_with(path, "/json")) ||
           (slice_starts_with(path, "/integrity/") && slice_ends_with(path, "/provenance"));
}

const struct ecosystem_descriptor pypi_ecosystem = {
    .name = "pypi",
    .name_punctuation = "._-",
    .hyphen_equivalents = "._-",
    .ignores_case = true,
    .collapses_hyphens = true,
    .compare = pep440_compare,
    .ignores_local_version = true,
    .purl_type = "pypi",
    .purl_is_lower_case = true,
    .purl_underscore_is_hyphen = true,
    .recognise = recognise,
    .usual_path = "/simple",
    .mirror_suffix = "/simple",
    .file_suffixes = ".whl .tar.gz .zip .tar.bz2 .tgz .egg .metadata",
    .lies_beside_root = lies_beside_root,
    .unescaped_in_path = "/@!",
    .public_url = "https://pypi.org/simple",
    .public_hosts = "pypi.org files.pythonhosted.org",
    .osv_feeds = {"PyPI"},
    .refusal_content_type = "application/problem+json", /* for uv */
    .refusal_member = "detail",
    .ca_bundle_variables = "REQUESTS_CA_BUNDLE PIP_CERT",
};
