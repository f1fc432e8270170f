/* Maven repositories. */
#include "lib/package/ecosystems/maven/layout.h"
#include "lib/package/ecosystems/maven/version.h"

const struct ecosystem_descriptor maven_ecosystem = {
    .name = "maven",
    .name_punctuation = ":._-+",
    .names_have_group = true,
    .bare_query_syntax = ECOSYSTEM_NPM, /* as in log4j-core@2.14 */
    .compare = maven_compare,
    .allows_word_versions = true,
    .descriptions_need_no_pin = true,
    .never_runs_code = true,
    .purl_type = "maven",
    .recognise = maven_recognise,
    .usual_path = "/maven2 /m2",
    .unescaped_in_path = "/@!",
    .public_url = "https://repo.maven.apache.org/maven2",
    .public_hosts = "repo.maven.apache.org repo1.maven.org",
    .companion_name = "gradle-plugins",
    .companion_url = "https://plugins.gradle.org/m2",
    .osv_feeds = {"Maven"},
};
