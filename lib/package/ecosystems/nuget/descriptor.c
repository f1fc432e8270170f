/* NuGet's V3 feeds. A registry's root is the directory of its service index. */
#include "lib/package/ecosystems/nuget/layout.h"
#include "lib/package/ecosystems/nuget/version.h"

const struct ecosystem_descriptor nuget_ecosystem = {
    .name = "nuget",
    .name_punctuation = "._-",
    .ignores_case = true,
    .compare = nuget_compare,
    .purl_type = "nuget",
    .purl_is_lower_case = true, /* clients ask in lower case only */
    .recognise = nuget_recognise,
    .usual_path = "/v3",
    .url_suffix = "/" NUGET_SERVICE_INDEX,
    .mirror_suffix = "/" NUGET_SERVICE_INDEX,
    .unescaped_in_path = "/",
    .public_url = "https://" NUGET_PUBLIC_HOST "/v3",
    .public_hosts = NUGET_PUBLIC_HOST,
    .public_is_optional = true,
    .osv_feeds = {"NuGet"},
};
