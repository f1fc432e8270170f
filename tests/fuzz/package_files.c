/*
 * The files of Go, Cargo, conda, Debian and Maven packages. Each reader gets the input as a whole
 * archive, and as the one member that it parses. Whatever a package says, its licence stays plain
 * text and its parent stays below the registry's root.
 */
#include "lib/base/file.h"
#include "lib/package/registry.h"
#include "pkgcache/ecosystems/apt/deb.h"
#include "pkgcache/ecosystems/cargo/crate.h"
#include "pkgcache/ecosystems/conda/package.h"
#include "pkgcache/ecosystems/go/hash.h"
#include "pkgcache/ecosystems/go/license.h"
#include "pkgcache/ecosystems/go/module.h"
#include "pkgcache/ecosystems/maven/pom.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/archives.h"
#include "tests/unit/pkgcache/transform.h"

#define EXPRESSION_PUNCTUATION " .-+()/"

static const struct package_reader {
    contents_function *examine;
    const char *format, *member;
} readers[] = {
    {go_examine, "ustar", "x.test/a@v1.0.0/LICENSE"},
    {cargo_examine, "ustar", "a-1/Cargo.toml"},
    {conda_examine, "ustar", "info/index.json"},
    {apt_examine, "arbsd", "control.tar"},
};

static void examine(const struct package_reader *reader, struct slice file)
{
    char storage[LICENSE_TEXT_MAX];
    struct package_contents contents = {.license = BUFFER_IN(storage)};

    ignore_result(reader->examine(file, &contents));
    INVARIANT(slice_is_alphanumeric_or(buffer_slice(&contents.license), EXPRESSION_PUNCTUATION));
}

static void read_as_pom(struct slice input)
{
    CLEANUP(buffer_free) struct buffer summary = {0};
    struct slice license, parent;

    INVARIANT(transform_in_memory(maven_summarise_pom, ECOSYSTEM_MAVEN, "", input, &summary) == 0);
    INVARIANT(slice_cut(buffer_slice(&summary), '\n', &license, &parent));
    INVARIANT(slice_is_alphanumeric_or(license, EXPRESSION_PUNCTUATION));
    INVARIANT(slice_strip_suffix(&parent, "\n"));
    INVARIANT(parent.size == 0 || package_path_is_valid(parent));
}

static void read_as_go_files(struct slice input)
{
    CLEANUP(fd_close) int file = file_seal("zip", input);
    struct checksums sums = {0};
    struct go_index_entry entry;

    if (go_digest_zip(file, &sums) == 0)
        INVARIANT(sums.kinds == CHECKSUM_BIT(GO));
    if (go_read_index_entry(input, &entry))
        INVARIANT(package_path_is_valid(slice_of(entry.name.text)) &&
                  !strchr(entry.version.text, '/'));
}

static void fuzz_one(struct slice input)
{
    for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
        CLEANUP(buffer_free) struct buffer archive = {0};
        build_archive(readers[i].format, (struct test_member[]){{readers[i].member, input}, {0}},
                      &archive);
        examine(&readers[i], input);
        examine(&readers[i], buffer_slice(&archive));
    }
    read_as_pom(input);
    read_as_go_files(input);
}
