/* Registries of container images. An image's version is the digest of its manifest. */
#include "lib/package/ecosystems/oci/layout.h"

static bool is_registry_path(struct slice path)
{
    return slice_is(path, "v2") || slice_starts_with(path, "v2/");
}

const struct ecosystem_descriptor oci_ecosystem = {
    .name = "oci",
    .name_punctuation = "._-/",
    .ignores_case = true,
    .default_namespace = "library",
    .names_may_have_host = true,
    .compare = tag_compare,
    .allows_word_versions = true,
    .versions_are_digests = true,
    .digest_prefix = OCI_DIGEST_PREFIX,
    .states_no_license = true,
    .never_runs_code = true,
    .purl_type = "oci",
    .purl_is_lower_case = true,
    .purl_has_no_namespace = true,
    .recognise = oci_recognise,
    .usual_path = "",
    .url_suffix = "/v2",
    .is_registry_path = is_registry_path,
    .unescaped_in_path = "/:",
    .version_header = "Docker-Content-Digest",
    .uses_token_service = true,
    .public_url = "https://registry-1.docker.io",
    .public_hosts = "registry-1.docker.io index.docker.io registry.hub.docker.com",
    .public_is_optional = true,
    .refusal_content_type = "application/json",
    .refusal_opening = "{\"errors\":[{\"code\":\"DENIED\",",
    .refusal_member = "message",
    .refusal_closing = "}]}",
};
