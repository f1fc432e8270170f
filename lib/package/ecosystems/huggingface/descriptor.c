/* The Hugging Face Hub. Its host is also an ordinary site. */
#include "lib/package/ecosystems/huggingface/layout.h"

const struct ecosystem_descriptor huggingface_ecosystem = {
    .name = "huggingface",
    .name_punctuation = "._-/",
    .ignores_case = true,
    .compare = tag_compare,
    .allows_word_versions = true,
    .versions_are_digests = true,
    .never_runs_code = true,
    .purl_type = "huggingface",
    .recognise = hub_recognise,
    .usual_path = "",
    .is_registry_path = hub_is_registry_path,
    .allows_any_file_name = true,
    .unescaped_in_path = "/",
    .query_paths = "*/api/*/paths-info/*",
    .version_header = "X-Repo-Commit",
    .public_url = "https://huggingface.co",
    .public_hosts = "huggingface.co hf.co",
    .public_is_optional = true,
    .refusal_content_type = "application/json",
    .refusal_member = "error",
    .refusal_header = "X-Error-Message",
};
