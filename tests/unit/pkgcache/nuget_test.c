#include <openssl/sha.h>
#include <zlib.h>

#include "pkgcache/ecosystems/nuget/nupkg.h"
#include "tests/unit/unit.h"

#define SIGNATURE ".signature.p7s"
#define NUSPEC(metadata) "<package><metadata>" metadata "</metadata></package>"

struct test_member {
    const char *name, *data;
    const char *local_name; /* if the entry's own header has another name than its record */
    bool has_no_entry;      /* so that its record points at the next member's entry */
};

static void add_little(struct buffer *out, uint64_t value, size_t width)
{
    const uint64_t little = htole64(value);
    buffer_add(out, slice_head(SLICE_OF_OBJECT(little), width));
}

/* The fields that an entry's header and its record share, for a member that is not compressed. */
static void add_common_fields(struct buffer *out, const char *name, const char *data)
{
    add_little(out, 20, 2);
    add_little(out, 0, 8);
    add_little(out, crc32(0, (const Bytef *)data, (uInt)strlen(data)), 4);
    add_little(out, strlen(data), 4);
    add_little(out, strlen(data), 4);
    add_little(out, strlen(name), 4);
}

/* `members` ends with a zeroed element. */
static struct buffer make_zip(const struct test_member *members)
{
    CLEANUP(buffer_free) struct buffer records = BUFFER_UP_TO(MIB);
    struct buffer zip = BUFFER_UP_TO(MIB);
    size_t count = 0;

    for (; members->name; members++, count++) {
        const char *local_name = members->local_name ? members->local_name : members->name;
        buffer_add(&records, SLICE("PK\1\2\24\0"));
        add_common_fields(&records, members->name, members->data);
        buffer_add(&records, SLICE("\0\0\0\0\0\0\0\0\0\0"));
        add_little(&records, buffer_size(&zip), 4);
        buffer_add_text(&records, members->name);
        if (members->has_no_entry)
            continue;
        buffer_add_text(&zip, "PK\3\4");
        add_common_fields(&zip, local_name, members->data);
        buffer_format(&zip, "%s%s", local_name, members->data);
    }

    const size_t offset = buffer_size(&zip);
    buffer_add(&zip, buffer_slice(&records));
    buffer_add(&zip, SLICE("PK\5\6\0\0\0\0"));
    add_little(&zip, count << 16 | count, 4);
    add_little(&zip, buffer_size(&records), 4);
    add_little(&zip, offset, 4);
    buffer_add(&zip, SLICE("\2\0hi"));
    return zip;
}

#define ZIP(...) make_zip((const struct test_member[]){__VA_ARGS__, {0}})
#define MEMBER(member_name, text)                                                                  \
    {                                                                                              \
        .name = (member_name), .data = (text)                                                      \
    }

/* Whether the content hash of `package` is the SHA-512 of `original`. Frees `package`. */
static bool hashes_as(struct buffer package, const struct buffer *original)
{
    uint8_t expected[SHA512_DIGEST_LENGTH];
    struct checksums sums = {0};

    SHA512((const uint8_t *)original->storage, buffer_size(original), expected);
    assert_ok(nuget_hash_content(&(struct index_source){.bytes = buffer_slice(&package)}, &sums));
    buffer_free(&package);
    return slice_equal(checksums_get(&sums, CHECKSUM_NUGET), SLICE_OF_OBJECT(expected));
}

TEST(the_content_hash_leaves_out_the_signature_wherever_it_lies)
{
    const struct test_member a = MEMBER("a", "1"), b = MEMBER("b", "22"),
                             signature = MEMBER(SIGNATURE, "signed");
    CLEANUP(buffer_free) struct buffer original = ZIP(a, b);

    assert_true(hashes_as(ZIP(a, b), &original));
    assert_true(hashes_as(ZIP(a, b, signature), &original));
    assert_true(hashes_as(ZIP(a, signature, b), &original));
    assert_true(hashes_as(ZIP(signature, a, b), &original));
}

TEST(the_content_hash_leaves_out_nothing_else)
{
    const struct test_member a = MEMBER("a", "1"), b = MEMBER("b", "22"),
                             signature = MEMBER(SIGNATURE, "signed");
    const struct test_member alias = {"b", "22", .has_no_entry = true};
    CLEANUP(buffer_free) struct buffer original = ZIP(a, b);
    CLEANUP(buffer_free) struct buffer shared = ZIP(a, alias, signature);

    assert_false(hashes_as(ZIP(a, MEMBER("b", "23"), signature), &original));
    assert_false(hashes_as(ZIP(a, b, signature, signature), &original));
    assert_false(hashes_as(ZIP(a, b, MEMBER("lib/" SIGNATURE, "signed")), &original));
    assert_true(hashes_as(ZIP(a, alias, signature), &shared));
    assert_int_equal(nuget_hash_content(&(struct index_source){.bytes = SLICE("<html>")},
                                        &(struct checksums){0}),
                     -EBADMSG);
}

/* Frees `package`. */
static void describe_contents(struct buffer package, struct buffer *out)
{
    char storage[LICENSE_TEXT_MAX];
    struct package_contents contents = {.license = BUFFER_IN(storage)};

    if (nuget_examine(buffer_slice(&package), &contents) < 0)
        buffer_add_text(out, "unreadable");
    buffer_add(out, buffer_slice(&contents.license));
    buffer_add_text(out, contents.runs_code ? "runs" : "");
    buffer_free(&package);
}

static void describe_member(struct slice name, struct buffer *out)
{
    char text[KIB];
    const struct test_member disguised = {text, "", .local_name = "readme.txt"};

    TEXT_COPY(text, name);
    describe_contents(ZIP(MEMBER("a.nuspec", NUSPEC("")), disguised), out);
}

TEST(files_that_a_build_runs_are_found_under_the_names_that_nuget_reads)
{
    static const struct example examples[] = {
        {"build/A.targets", "runs"},
        {"BuildTransitive/net8.0/A.Props", "runs"},
        {"buildMultiTargeting\\A.targets", "runs"},
        {"./%62uild//A.props", "runs"},
        {"lib/../build/A.props", "runs"},
        {"Sdk/Sdk.props", "runs"},
        {"tools/net45/init.ps1", "runs"},
        {"analyzers/dotnet/cs/A.dll", "runs"},
        {"buildTransitive/net8.0/_._", ""},
        {"lib/portable-net45%2Bwin8/A.dll", ""},
        {"content/build/A.targets", ""},
        {"tools/A.dll", ""},
    };
    assert_examples(describe_member, examples);
}

static void describe_nuspec(struct slice text, struct buffer *out)
{
    char nuspec[KIB];

    TEXT_COPY(nuspec, text);
    describe_contents(ZIP(MEMBER("A.NuSpec", nuspec), MEMBER("content/b.nuspec", "")), out);
}

TEST(the_licence_comes_from_the_nuspec)
{
    static const struct example examples[] = {
        {NUSPEC("<license type='expression'>MIT OR Apache-2.0</license>"), "(MIT OR Apache-2.0)"},
        {NUSPEC("<license type='file'>MIT</license><licenseUrl>https://a.example/MIT</licenseUrl>"),
         "NOASSERTION"},
        {NUSPEC("<licenseUrl>https://a.example/licenses/MIT</licenseUrl>"),
         "(MIT AND NOASSERTION)"},
        {NUSPEC(""), ""},
        {"<package><metadata><license type='expression'>MIT</license>", "unreadable"},
    };
    assert_examples(describe_nuspec, examples);
}
