#include "lib/package/ecosystems/oci/layout.h"

enum {
    DIGEST_HEX_SIZE = 64
};

bool oci_is_digest(struct slice text)
{
    if (!slice_strip_prefix(&text, OCI_DIGEST_PREFIX) || text.size != DIGEST_HEX_SIZE)
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (ascii_hex_value(text.data[i]) < 0 || ascii_lower(text.data[i]) != text.data[i])
            return false;
    return true;
}

bool oci_is_tag(struct slice text)
{
    return text.size > 0 && text.size < PACKAGE_VERSION_MAX &&
           slice_is_alphanumeric_or(text, "._-") && !strchr(".-", text.data[0]);
}

bool oci_parse_path(struct slice path, struct oci_path *parsed)
{
    if (!slice_strip_prefix(&path, "v2/"))
        return false;
    parsed->reference = layout_take_last(&path);

    const struct slice kind = layout_take_last(&path);
    parsed->name = path;
    if (path.size == 0)
        return false;
    if (slice_is(kind, "manifests")) {
        parsed->resource = OCI_MANIFEST;
        return oci_is_digest(parsed->reference) || oci_is_tag(parsed->reference);
    }
    if (slice_is(kind, "blobs")) {
        parsed->resource = OCI_BLOB;
        return oci_is_digest(parsed->reference);
    }
    parsed->resource = OCI_TAGS;
    return slice_is(kind, "tags") && slice_is(parsed->reference, "list");
}

/*
 * Many sites have an API below /v2, so a manifest's tag is only sure with a client's Accept header.
 * Caches such as Harbor put a name of their own before the image's.
 */
bool oci_recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path;
    struct oci_path parsed;

    while (!slice_starts_with(path, "v2/"))
        if (!slice_cut(path, '/', NULL, &path))
            return false;
    if (!oci_parse_path(path, &parsed) || parsed.resource == OCI_TAGS)
        return false;
    match->is_doubtful = !oci_is_digest(parsed.reference) &&
                         !slice_contains(request->accept, "application/vnd.oci.") &&
                         !slice_contains(request->accept, "application/vnd.docker.");

    const bool has_version =
        parsed.resource == OCI_MANIFEST && package_version_is_valid(parsed.reference);
    if (!layout_found(match, parsed.name, has_version ? parsed.reference : SLICE(""), "%.*s",
                      SLICE_ARGS(path)))
        return false;
    layout_add_longest_name(match, parsed.name);
    return true;
}
