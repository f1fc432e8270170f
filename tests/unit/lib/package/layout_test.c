#include "lib/package/layout.h"

#include "tests/unit/unit.h"

#define HASH "54fe3a4ad866030e87e6c4ec853ae3097c7c3ac842027a60b30724f286f2"

static void describe_match(struct slice path, struct buffer *out)
{
    struct layout_match match;

    if (layout_recognise(path, SLICE("*/*"), &match))
        buffer_format(out, "%s%s %s %s", match.is_doubtful ? "perhaps " : "",
                      ecosystem_describe(match.ecosystem)->name, match.name, match.version);
}

TEST(the_layouts_of_registries_and_their_mirrors_name_the_package)
{
    static const struct example examples[] = {
        {"/debian/pool/main/g/gcc-12/g++-12_12.2.0-14_amd64.deb", "apt g++-12 12.2.0-14"},
        {"/ubuntu/pool/universe/j/jq/jq_1.6-2.1%2bdeb12u1_arm64.deb", "apt jq 1.6-2.1+deb12u1"},
        {"/linux/debian/dists/bookworm/pool/stable/amd64/a-b_1.0~rc1_amd64.deb", "apt a-b 1.0~rc1"},

        {"/packages/54/fe/" HASH "/Foo_Bar-1.0-py3-none-any.whl", "pypi foo-bar 1.0"},
        {"/whl/cpu/torch-2.9.0%2Bcpu-cp312-cp312-manylinux_2_28_x86_64.whl",
         "pypi torch 2.9.0+cpu"},
        {"/simple/a/a-1.0-2build-py3-none-any.whl", "pypi a 1.0"},
        {"/pypi/web/packages/54/fe/" HASH "/python-dateutil-2.8.2.tar.gz",
         "pypi python-dateutil 2.8.2"},
        {"/packages/source/s/six/six-1.16.0.tar.gz", "pypi six 1.16.0"},
        {"/root/pypi/+f/1e6/1c37477a16264/six-1.16.0.tar.gz", "pypi six 1.16.0"},
        {"/repository/pypi-proxy/packages/six/1.16.0/six-1.16.0.tar.gz", "pypi six 1.16.0"},
        {"/artifactory/api/pypi/remote/packages/packages/54/fe/" HASH "/a-1.0.zip", "pypi a 1.0"},
        {"/pypi/repo/simple/six/1.16.0/six-1.16.0.tar.gz", "pypi six 1.16.0"},

        {"/is-number/-/is-number-7.0.0.tgz", "npm is-number 7.0.0"},
        {"/@acme%2flib/-/lib-1.0.0-rc.1.tgz", "npm @acme/lib 1.0.0-rc.1"},
        {"/repository/npm/utf-8.5/-/utf-8.5-1.0.0.tgz", "npm utf-8.5 1.0.0"},
        {"/artifactory/api/npm/all/@acme/lib/-/@acme/lib-1.0.0.tgz", "npm @acme/lib 1.0.0"},
        {"/download/@acme/lib/1.0.0/0123456789abcdef0123456789abcdef01234567",
         "npm @acme/lib 1.0.0"},
        {"/packages/is-number/7.0.0/is-number-7.0.0.tgz", "npm is-number 7.0.0"},
        {"/packages/%40acme/lib/1.0.0/lib-1.0.0.tgz", "npm @acme/lib 1.0.0"},
        {"/is-number/download/is-number-7.0.0.tgz", "perhaps npm is-number 7.0.0"},
        {"/@acme/lib/download/@acme/lib-1.0.0.tgz", "perhaps npm @acme/lib 1.0.0"},

        {"/crates/serde/serde-1.0.200.crate", "cargo serde 1.0.200"},
        {"/crates/sha-1/sha-1-0.10.1.crate", "cargo sha-1 0.10.1"},
        {"/api/v1/crates/serde/1.0.0%2Bx/download", "cargo serde 1.0.0+x"},
        {"/repository/cargo/crates/serde/1.0.200/download", "cargo serde 1.0.200"},

        {"/x.test/!acme/lib/v2/@v/v2.0.0.zip", "go x.test/Acme/lib/v2 v2.0.0"},
        {"/artifactory/api/go/all/x.test/a/@v/v0.0.0-20200101000000-abcdef012345.zip",
         "go x.test/a v0.0.0-20200101000000-abcdef012345"},

        {"/main/linux-64/python-dateutil-2.8.2-py_0.conda", "conda python-dateutil 2.8.2"},
        {"/anaconda/cloud/main/noarch/tzdata-2024a-h0c530f3_0.tar.bz2", "conda tzdata 2024a"},
        {"/t/token/main/label/dev/osx-arm64/a-1%212.0-0.conda", "conda a 1!2.0"},

        {"/maven2/org/acme/lib/1.0/lib-1.0.jar", "maven org.acme:lib 1.0"},
        {"/repository/central/org/acme/lib/1.0/lib-1.0-sources.jar", "maven org.acme:lib 1.0"},
        {"/nexus/content/groups/public/junit/junit/4.13/junit-4.13.jar", "maven junit:junit 4.13"},
        {"/dl/android/maven2/org/acme/ui/1.0/ui-1.0.aar", "maven org.acme:ui 1.0"},
        {"/org/acme/lib/1.0-SNAPSHOT/lib-1.0-20240101.120000-3.jar",
         "maven org.acme:lib 1.0-SNAPSHOT"},
        {"/m2/org/acme/sbt-x_2.12_1.0/1.0/sbt-x-1.0.jar", "maven org.acme:sbt-x_2.12_1.0 1.0"},
    };
    assert_examples(describe_match, examples);
}

TEST(no_spelling_that_a_server_accepts_hides_a_package)
{
    static const char *const paths[] = {
        "//a/./-//a-1.0.0.tgz",     "/a/x/../-/a-1.0.0.tgz", "/%61/%2d/a-1.0.0%2etgz",
        "/a%252f-%252fa-1.0.0.tgz", "/a\\-\\a-1.0.0.tgz",    "/a;x=1/-/a-1.0.0.tgz;y",
        "/a/-/a-1.0.0.TGZ",         "/a/-/a-1.0.0.tgz/",     "/../../a/-/a-1.0.0.tgz",
    };

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        const struct example examples[] = {{paths[i], "npm a 1.0.0"}};
        assert_examples(describe_match, examples);
    }
}

TEST(the_files_of_ordinary_sites_are_not_taken_for_packages)
{
    static const char *const paths[] = {
        "",
        "/",
        /* Code hosts */
        "/acme/tool/releases/download/v1.2.3/tool-1.2.3.tar.gz",
        "/acme/tool/releases/download/1.2.3/tool-1.2.3.zip",
        "/acme/tool/releases/download/1.2.3/tool-1.2.3.tgz",
        "/acme/tool/releases/download/1.2.3/tool-1.2.3.jar",
        "/acme/tool/releases/download/v1.2.3/tool_1.2.3_amd64.deb",
        "/acme/tool/releases/download/v1.2.3/tool-1.2.3-linux.tar.bz2",
        "/acme/tool/releases/latest/download",
        "/acme/tool/archive/refs/tags/v1.2.3.zip",
        "/acme/tool/tar.gz/0123456789abcdef0123456789abcdef01234567",
        "/acme/tool/-/archive/v1.2.3/tool-v1.2.3.tar.gz",
        "/acme/tool/-/raw/main/tool-1.2.3.tgz",
        "/acme/tool/-/releases/1.2.3/downloads/tool-1.2.3.tgz",
        "/acme/tool/blob/main/crates/core/Cargo.toml",
        "/acme/tool/tree/main/crates/core/src/download",
        "/acme/tool/tree/main/packages/ui/1.0.0/index.js",
        "/acme/tool.git/info/refs",
        "/api/v4/projects/1/packages/generic/tool/1.2.3/tool-1.2.3.tgz",
        /* CDNs */
        "/npm/left-pad@1.3.0/index.js",
        "/@acme/lib@1.0.0/dist/lib-1.0.0.min.js",
        "/ajax/libs/jquery/3.7.1/jquery-3.7.1.min.js",
        "/assets/54/fe/3a4ad866030e87e6/logo-1.0.png",
        /* Documentation, and the pages of registries' sites */
        "/serde/1.0.200/serde/index.html",
        "/crates/serde/1.0.200",
        "/package/is-number/v/7.0.0",
        "/project/six/1.16.0/",
        "/x.test/a@v1.0.0",
        "/doc/org.acme/lib/1.0/index.html",
        "/_/downloads/en/1.0/htmlzip/",
        "/3/archives/python-3.12.0-docs-html.tar.bz2",
        /* Sources and programs */
        "/gnu/hello/hello-2.12.tar.gz",
        "/ftp/python/3.12.0/Python-3.12.0.tgz",
        "/dist/v22.0.0/node-v22.0.0-linux-x64.tar.gz",
        "/dl/go1.22.0.linux-amd64.tar.gz",
        "/pub/linux/kernel/v6.x/linux-6.1.tar.xz",
        "/pub/firefox/releases/128.0/linux-x86_64/en-US/firefox-128.0.tar.bz2",
        "/releases/linux/tool-1.2.3-amd64.tar.bz2",
        "/releases/linux-x86_64/tool-1.2.3-static.tar.bz2",
        "/dist/kafka/3.7.0/kafka_2.13-3.7.0.tgz",
        "/dist/maven/maven-3/3.9.6/binaries/apache-maven-3.9.6-bin.zip",
        "/distributions/gradle-8.7-bin.zip",
        "/projects/tool/files/tool/1.2.3/tool-1.2.3.tar.gz/download",
        "/charts/nginx-15.0.0.tgz",
        "/src/contrib/ggplot2_3.5.0.tar.gz",
        "/linux/direct/browser-stable_current_amd64.deb",
        /* Indexes */
        "/debian/dists/bookworm/InRelease",
        "/simple/six/",
        "/x.test/a/@v/list",
        "/main/noarch/repodata.json",
        "/maven2/org/acme/lib/maven-metadata.xml",
    };
    size_t wrong = 0;

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        wrong += unit_count_wrong(describe_match, &(struct example){paths[i], ""}, 1);
    assert_int_equal(wrong, 0);
}

TEST(a_layout_that_ordinary_sites_have_too_is_doubtful)
{
    static const struct example examples[] = {
        {"/acme/tool/raw/main/gradle/wrapper/gradle-wrapper.jar",
         "perhaps maven acme.tool.raw.main:gradle wrapper"},
        {"/download/@ann/photos/2024.1/cover.jpg", "perhaps npm @ann/photos 2024.1"},
    };
    assert_examples(describe_match, examples);
}

static void describe_alternatives(struct slice path, struct buffer *out)
{
    struct layout_match match;
    struct layout_alternative_walk walk = {.match = &match};

    assert_true(layout_recognise(path, SLICE(""), &match));
    if (match.has_too_many_alternatives) {
        buffer_add_text(out, "too many");
        return;
    }
    describe_match(path, out);
    for (struct package each; layout_next_alternative(&walk, &each);)
        buffer_format(out, ", %s %.*s %.*s", ecosystem_describe(each.ecosystem)->name,
                      SLICE_ARGS(each.name), SLICE_ARGS(each.version));
}

TEST(every_package_that_a_url_could_stand_for_is_listed)
{
    static const struct example examples[] = {
        {"/maven2/org/acme/lib/1.0/lib-1.0.jar",
         "maven org.acme:lib 1.0, maven maven2.org.acme:lib 1.0, maven org.acme:lib 1.0, "
         "maven acme:lib 1.0"},
        {"/proxy/x.test/a/@v/v1.0.0.zip",
         "go x.test/a v1.0.0, go proxy/x.test/a v1.0.0, go x.test/a v1.0.0, go a v1.0.0"},
        {"/gems/a-1.0-java-2.0.gem", "rubygems a 1.0, rubygems a-1.0-java 2.0"},
        {"/gems/a-1-b-2-c-3-d-4-e-5.gem", "too many"},
        {"/t.8.1.0.0.nupkg", "nuget t 8.1.0, nuget t 8.1.0, nuget t.8 1.0.0, nuget t.8.1 0.0.0"},
        {"/packages/54/fe/" HASH "/a-1.0-2.0.zip",
         "pypi a 1.0-2.0, pypi a 1.0-2.0, pypi a-1.0 2.0"},
        {"/acme/model/resolve/main/a-1.0-py3-none-any.whl",
         "pypi a 1.0, huggingface acme/model main"},
        {"/acme/model/resolve/main/a/download/a-1.0.tgz", "huggingface acme/model main, npm a 1.0"},
    };
    assert_examples(describe_alternatives, examples);
}

TEST(a_match_gives_the_files_path_in_a_registry)
{
    struct layout_match match;

    assert_true(layout_recognise_url(SLICE("https://m.test/npm/@s/a/-/@s/a-1.0.0.tgz?x#y"),
                                     ECOSYSTEM_NPM, &match));
    assert_string_equal(match.path, "@s/a/-/a-1.0.0.tgz");
    assert_false(
        layout_recognise_url(SLICE("https://m.test/a-1.0.0.crate"), ECOSYSTEM_NPM, &match));
}
