/* Go module proxies. */
#include "lib/package/ecosystem.h"
#include "lib/package/ecosystems/go/sum_database.h"

const struct ecosystem_descriptor go_ecosystem = {
    .name = "go",
    .name_punctuation = "/._-~+",
    .compare = semver_compare,
    .short_version_is_prefix = true,
    .purl_type = "golang",
    .usual_path = "",
    .unescaped_in_path = "/@!",
    .public_url = "https://proxy.golang.org",
    .public_hosts = "proxy.golang.org",
    .public_sum_database = "https://" GO_SUM_DATABASE,
    .osv_feeds = {"Go"},
};
