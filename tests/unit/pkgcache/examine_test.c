/* What crates, conda packages and Debian packages say of their licences and scripts. */
#include "pkgcache/ecosystems/apt/deb.h"
#include "pkgcache/ecosystems/cargo/crate.h"
#include "pkgcache/ecosystems/conda/package.h"
#include "tests/unit/pkgcache/archives.h"
#include "tests/unit/unit.h"

static void describe(contents_function *examine, const char *format,
                     const struct test_member *members, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer archive = {0};
    char storage[LICENSE_TEXT_MAX];
    struct package_contents contents = {.license = BUFFER_IN(storage)};

    build_archive(format, members, &archive);
    if (examine(buffer_slice(&archive), &contents) < 0)
        buffer_add_text(out, "unreadable");
    else
        buffer_format(out, "%s%.*s", contents.runs_code ? "code" : "",
                      SLICE_ARGS(buffer_slice(&contents.license)));
}

/* The input is the name of one more file, a space, and the manifest. */
static void describe_crate(struct slice input, struct buffer *out)
{
    struct slice file = {0}, manifest = {0};
    char name[64];

    slice_cut(input, ' ', &file, &manifest);
    TEXT_FORMAT(name, "a-1/%.*s", SLICE_ARGS(file));
    describe(cargo_examine, "ustar",
             (struct test_member[]){{"a-1/Cargo.toml", manifest}, {.name = name}, {0}}, out);
}

TEST(a_crate_runs_code_through_a_build_script_or_a_macro)
{
    static const struct example examples[] = {
        {"src/build.rs [package]\nlicense = 'MIT'", "MIT"},
        {"build.rs [package]", "code"},
        {"symlink [package]", "code"},
        {"hardlink [package]", "code"},
        {"./build.rs [project]", "code"},
        {"build.rs [package]\nbuild = false", ""},
        {"false [package]\nbuild = 'false'", "code"},
        {"a [package]\nbuild = 'tools/make.rs'", "code"},
        {"a package.\"bui\\u006cd\" = 'a'", "code"},
        {"a [package]\n[lib]\nproc-macro = false\ncrate-type = ['cdylib', 'rlib']", ""},
        {"a [package]\n[lib]\nproc_macro = true", "code"},
        {"a lib = {crate-type = ['proc-macro']}\n[package]", "code"},
        {"cargo.toml [package]", "unreadable"},
        {"a [package", "unreadable"},
    };
    assert_examples(describe_crate, examples);
}

static void describe_conda(struct slice file, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer info = {0}, files = {0};
    char name[64];

    TEXT_COPY(name, file);
    build_archive("ustar",
                  (struct test_member[]){{"info/index.json", SLICE("{\"license\": \"MIT\"}")}, {0}},
                  &info);
    build_archive("ustar", (struct test_member[]){{.name = name}, {0}}, &files);
    describe(conda_examine, "zip",
             (struct test_member[]){{"info-a.tar.zst", buffer_slice(&info)},
                                    {"pkg-a.tar.zst", buffer_slice(&files)},
                                    {0}},
             out);
}

TEST(a_conda_package_runs_code_through_a_link_script)
{
    static const struct example examples[] = {
        {"bin/a-post-link.sh", "MIT"},          {"info/recipe/post-link.sh", "MIT"},
        {"bin/.a-post-link.sh", "codeMIT"},     {"./bin/.a-pre-unlink.sh", "codeMIT"},
        {"Scripts/.a-pre-link.bat", "codeMIT"}, {"info/index.json", "unreadable"},
    };
    assert_examples(describe_conda, examples);
}

TEST(a_conda_package_that_is_both_a_tar_and_a_zip_is_unreadable)
{
    CLEANUP(buffer_free) struct buffer tar = {0}, zip = {0};
    struct package_contents contents = {0};

    build_archive("ustar", (struct test_member[]){{"info/index.json", SLICE("{}")}, {0}}, &tar);
    assert_ok(conda_examine(buffer_slice(&tar), &contents));
    build_archive("zip", (struct test_member[]){{.name = "pkg-a.tar.zst"}, {0}}, &zip);
    buffer_add(&tar, buffer_slice(&zip));
    assert_int_equal(conda_examine(buffer_slice(&tar), &contents), -EBADMSG);
}

static void describe_deb(struct slice file, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer control = {0};
    char name[64];

    TEXT_COPY(name, file);
    build_archive("ustar", (struct test_member[]){{.name = name}, {0}}, &control);
    describe(apt_examine, slice_is(file, "source") ? "ustar" : "arbsd",
             (struct test_member[]){
                 {"debian-binary", SLICE("2.0\n")}, {"control.tar", buffer_slice(&control)}, {0}},
             out);
}

TEST(a_deb_runs_code_through_a_maintainer_script)
{
    static const struct example examples[] = {
        {"./md5sums", ""},   {"./triggers", ""},    {"./postinst", "code"},
        {"preinst", "code"}, {".//postrm", "code"}, {"source", "unreadable"},
    };
    assert_examples(describe_deb, examples);
}
