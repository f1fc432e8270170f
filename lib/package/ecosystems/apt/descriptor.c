/* Debian archives, as apt uses them. */
#include "lib/package/ecosystem.h"
#include "lib/package/ecosystems/apt/version.h"

const struct ecosystem_descriptor apt_ecosystem = {
    .name = "apt",
    .name_punctuation = ".+-_",
    .ignores_case = true,
    .compare = debian_compare,
    .range_may_be_parenthesised = true,
    .purl_type = "deb",
    .purl_is_lower_case = true,
    .purl_namespace_is_vendor = true,
    .usual_path = "/debian",
    .unescaped_in_path = "/",
    .has_many_roots = true,
    .osv_feeds = {"Debian", "Ubuntu"},
};
