/* conda channels. OSV has no feed for them. */
#include "lib/package/ecosystem.h"
#include "lib/package/ecosystems/conda/version.h"

const struct ecosystem_descriptor conda_ecosystem = {
    .name = "conda",
    .name_punctuation = "._-+",
    .ignores_case = true,
    .compare = conda_compare,
    .single_equals_is_prefix = true,
    .purl_type = "conda",
    .usual_path = "",
    .unescaped_in_path = "/@!",
    .ca_bundle_variables = "CONDA_SSL_VERIFY MAMBA_SSL_VERIFY",
};
