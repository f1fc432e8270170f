#include "pkgcache/ecosystems/apt/packages.h"

#include "lib/base/text.h"
#include "pkgcache/ecosystems/apt/release.h"
#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

#define HASH "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"

TEST(every_file_of_an_index_that_takes_many_reads_is_found)
{
    CLEANUP(buffer_free) struct buffer index = BUFFER_UP_TO(16 * MIB), catalog = index;
    const unsigned count = 20000;
    struct catalog_item item;
    char path[64];

    for (unsigned i = 0; i < count; i++)
        buffer_format(&index,
                      "Package: p%u\nVersion: 1\nDescription: a\n Filename: pool/decoy\n "
                      ".\nFilename: pool/%u.deb\n"
                      "Size: %u\nSHA256: " HASH "\n%s",
                      i, i, i, i + 1 < count ? "\n" : "");
    assert_ok(
        transform_in_memory(apt_build_catalog, ECOSYSTEM_APT, "", buffer_slice(&index), &catalog));
    for (unsigned i = 0; i < count; i++) {
        TEXT_FORMAT(path, "pool/%u.deb", i);
        assert_true(catalog_find(buffer_slice(&catalog), slice_of(path), &item));
        assert_int_equal(item.package.size, i);
    }
    assert_string_equal(checksums_hex(&item.package.checksums, CHECKSUM_SHA256).text, HASH);
    assert_false(catalog_find(buffer_slice(&catalog), SLICE("pool/decoy"), &item));
}

static void describe_item(struct slice path, struct buffer *out)
{
    static const char index[] =
        "Package: src\nVersion: 1:2\nDirectory: pool/s\nChecksums-Sha256:\n " HASH
        " 5 src_2.dsc\n\n"
        "Package: weak\nVersion: 1\nFilename: pool/weak.deb\nSize: 1\nMD5sum: 00\n\n"
        "Package: up\nVersion: 1\nFilename: ../up.deb\nSize: 1\nSHA256: " HASH "\n";
    CLEANUP(buffer_free) struct buffer catalog = BUFFER_UP_TO(MIB);
    struct catalog_item item;

    assert_ok(transform_in_memory(apt_build_catalog, ECOSYSTEM_APT, "", SLICE(index), &catalog));
    if (catalog_find(buffer_slice(&catalog), path, &item))
        buffer_format(out, "%.*s %.*s %.*s", SLICE_ARGS(item.package.name),
                      SLICE_ARGS(item.package.version), SLICE_ARGS(item.extra));
}

TEST(source_files_are_listed_and_unverifiable_files_are_not)
{
    static const struct example examples[] = {
        {"pool/s/src_2.dsc", "src 1:2 source"}, {"pool/weak.deb", ""}, {"../up.deb", ""}};
    assert_examples(describe_item, examples);
}

static void describe_listing(struct slice name, struct buffer *out)
{
    const struct apt_release release = release_parse(
        SLICE("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\nSuite: s\n"
              "SHA256:\n " HASH "   7 main/Packages.xz\nSHA512:\n abcd 7 main/Packages.xz\n"
              "-----BEGIN PGP SIGNATURE-----\n\nSHA256:\n " HASH " 9 unsigned\n"));
    struct store_object object;

    if (release_find(&release, name, &object))
        buffer_add_decimal(out, object.size);
}

TEST(a_release_lists_files_by_name_and_by_hash)
{
    static const struct example examples[] = {
        {"main/Packages.xz", "7"},
        {"main/by-hash/SHA256/" HASH, "7"},
        {"main/by-hash/SHA512/abcd", "7"},
        {"other/by-hash/SHA512/abcd", ""},
        {"main/Packages", ""},
        {"unsigned", ""},
    };
    assert_examples(describe_listing, examples);
}
