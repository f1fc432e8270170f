/* Cargo's sparse registries. */
#include "lib/package/layout.h"

/* NAME-VERSION.crate, or crates/NAME/VERSION/download */
static bool recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, file = layout_take_last(&path), name, version;

    if (slice_is(file, "download")) {
        version = layout_take_last(&path);
        name = layout_take_last(&path);
        if (!slice_is(layout_take_last(&path), "crates") || !slice_contains(version, "."))
            return false;
    } else if (!slice_strip_suffix(&file, ".crate") ||
               !layout_split_version(file, '-', &name, &version)) {
        return false;
    }
    return layout_found(match, name, version, "crates/%.*s/%.*s/download", SLICE_ARGS(name),
                        SLICE_ARGS(version));
}

const struct ecosystem_descriptor cargo_ecosystem = {
    .name = "cargo",
    .name_punctuation = "_-",
    .hyphen_equivalents = "_",
    .ignores_case = true,
    .compare = semver_compare,
    .short_version_is_prefix = true,
    .purl_type = "cargo",
    .recognise = recognise,
    .usual_path = "",
    .file_suffixes = "/download .crate",
    .unescaped_in_path = "/@!",
    .token_has_no_scheme = true,
    .public_url = "https://index.crates.io",
    .public_hosts = "index.crates.io static.crates.io",
    .osv_feeds = {"crates.io"},
    .ca_bundle_variables = "CARGO_HTTP_CAINFO",
};
