/* RubyGems, for gem and Bundler. */
#include "lib/package/ecosystems/rubygems/layout.h"
#include "lib/package/ecosystems/rubygems/version.h"

const struct ecosystem_descriptor rubygems_ecosystem = {
    .name = "rubygems",
    .name_punctuation = "._-",
    .ignores_case = true,
    .compare = rubygems_compare,
    .purl_type = "gem",
    .recognise = rubygems_recognise,
    .usual_path = "",
    .serves_root = true,
    .unescaped_in_path = "/",
    .public_url = "https://rubygems.org",
    .public_hosts = "rubygems.org index.rubygems.org",
    .public_is_optional = true,
    .osv_feeds = {"RubyGems"},
};
