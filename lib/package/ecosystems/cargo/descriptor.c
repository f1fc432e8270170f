/* Cargo's sparse registries. */
#include "lib/package/ecosystem.h"

const struct ecosystem_descriptor cargo_ecosystem = {
    .name = "cargo",
    .name_punctuation = "_-",
    .hyphen_equivalents = "_",
    .ignores_case = true,
    .compare = semver_compare,
    .short_version_is_prefix = true,
    .purl_type = "cargo",
    .usual_path = "",
    .file_suffixes = "/download .crate",
    .unescaped_in_path = "/@!",
    .token_has_no_scheme = true,
    .public_url = "https://index.crates.io",
    .public_hosts = "index.crates.io static.crates.io",
    .osv_feeds = {"crates.io"},
    .ca_bundle_variables = "CARGO_HTTP_CAINFO",
};
