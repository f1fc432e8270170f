#include "pkgcache/ecosystems/maven/pom.h"

#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

#define LICENSES(each) "<project><licenses>" each "</licenses></project>"
#define PARENT(group, version)                                                                     \
    "<project><parent><groupId>" group "</groupId><artifactId>p</artifactId><version>" version     \
    "</version></parent></project>"

static void describe_pom(struct slice pom, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer summary = {0};

    assert_ok(transform_in_memory(maven_summarise_pom, ECOSYSTEM_MAVEN, "", pom, &summary));
    buffer_add(out, buffer_slice(&summary));
}

TEST(a_pom_gives_its_licenses_and_the_path_of_its_parent)
{
    static const struct example examples[] = {
        {LICENSES("<license><name>The MIT License</name></license>"
                  "<license><name>EPL-2.0</name></license>"),
         "MIT OR EPL-2.0\n\n"},
        {LICENSES("<license><name>Ours</name><url>https://www.apache.org/licenses/LICENSE-2.0</"
                  "url></license>"),
         "Apache-2.0\n\n"},
        {LICENSES("<license><name>${license}</name></license>"), "NOASSERTION\n\n"},
        {"<project><licenses><license><name>MIT</name></license></licenses>", "\n\n"},
        {PARENT("org.lab", " 1.2 "), "\norg/lab/p/1.2/p-1.2.pom\n"},
        {PARENT("org.lab", "${revision}"), "\n\n"},
        {PARENT("org.lab", ".."), "\n\n"},
        {PARENT("", "1"), "\n\n"},
    };
    assert_examples(describe_pom, examples);
}
