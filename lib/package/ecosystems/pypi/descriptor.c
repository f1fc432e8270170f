/* Python's package indexes. Names are normalised as in PEP 503. */
#include "lib/package/ecosystem.h"
#include "lib/package/ecosystems/pypi/version.h"

const struct ecosystem_descriptor pypi_ecosystem = {
    .name = "pypi",
    .name_punctuation = "._-",
    .hyphen_equivalents = "._-",
    .ignores_case = true,
    .collapses_hyphens = true,
    .compare = pep440_compare,
    .ignores_local_version = true,
    .purl_type = "pypi",
    .purl_is_lower_case = true,
    .purl_underscore_is_hyphen = true,
    .usual_path = "/simple",
    .mirror_suffix = "/simple",
    .file_suffixes = ".whl .tar.gz .zip .tar.bz2 .tgz .egg .metadata",
    .unescaped_in_path = "/@!",
    .public_url = "https://pypi.org/simple",
    .public_hosts = "pypi.org files.pythonhosted.org",
    .osv_feeds = {"PyPI"},
    .refusal_content_type = "application/problem+json", /* for uv */
    .refusal_member = "detail",
    .ca_bundle_variables = "REQUESTS_CA_BUNDLE PIP_CERT",
};
