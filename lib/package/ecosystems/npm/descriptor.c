/* npm registries, as npm, pnpm and Yarn use them. */
#include "lib/package/ecosystems/npm/layout.h"

/*
 * GitHub Packages has an owner's index at /OWNER, and its tarballs at /download/@OWNER. GitLab and
 * Azure Artifacts keep tarballs below the id of a project or a feed.
 */
static bool lies_beside_root(struct slice path, struct slice root_path)
{
    struct layout_match match = {0};

    (void)root_path;
    return npm_recognise(&(struct layout_request){.path = slice_skip(path, 1)}, &match);
}

const struct ecosystem_descriptor npm_ecosystem = {
    .name = "npm",
    .name_punctuation = "@/._-~!",
    .compare = semver_compare,
    .short_version_is_prefix = true,
    .purl_type = "npm",
    .recognise = npm_recognise,
    .usual_path = "",
    .lies_beside_root = lies_beside_root,
    .unescaped_in_path = "/@!",
    .is_named_by_default_image = true,
    .query_paths = "*/-/npm/v1/security/*",
    .osv_feeds = {"npm"},
    .refusal_content_type = "application/json",
    .refusal_member = "error",
    /* A `cafile` in an npmrc makes npm ignore Node's variable. Only its own overrides that. */
    .ca_bundle_variables = "NODE_EXTRA_CA_CERTS npm_config_cafile NPM_CONFIG_CAFILE",
    /* Without it, Corepack takes Yarn 2 and later from a site that is no registry. */
    .listed_variable = "COREPACK_NPM_REGISTRY",
    .registry_variable = "npm_config_registry",
};
