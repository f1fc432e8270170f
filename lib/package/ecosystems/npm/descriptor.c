/* npm registries, as npm, pnpm and Yarn use them. */
#include "lib/package/ecosystem.h"

const struct ecosystem_descriptor npm_ecosystem = {
    .name = "npm",
    .name_punctuation = "@/._-~!",
    .compare = semver_compare,
    .short_version_is_prefix = true,
    .purl_type = "npm",
    .usual_path = "",
    .unescaped_in_path = "/@!",
    .osv_feeds = {"npm"},
    .refusal_content_type = "application/json",
    .refusal_member = "error",
    /* A `cafile` in an npmrc makes npm ignore Node's variable. Only its own overrides that. */
    .ca_bundle_variables = "NODE_EXTRA_CA_CERTS npm_config_cafile NPM_CONFIG_CAFILE",
    .fixed_variables = "npm_config_audit=false\n",
    .registry_variable = "npm_config_registry",
};
