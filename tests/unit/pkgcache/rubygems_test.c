#include "pkgcache/ecosystems/rubygems/compact_index.h"
#include "pkgcache/ecosystems/rubygems/gem_file.h"
#include "pkgcache/ecosystems/rubygems/gemspec.h"
#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

#define HASH "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define SPECIFICATION "--- !ruby/object:Gem::Specification\n"
#define HARMLESS SPECIFICATION "licenses: [MIT]\nextensions: []\n"

enum {
    BLOCK_SIZE = 512
};

static void describe_info(struct slice text, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    struct catalog_item item;

    if (transform_in_memory(rubygems_build_catalog, ECOSYSTEM_RUBYGEMS, "a", text, &catalog) < 0)
        buffer_add_text(out, "refused");
    for (struct slice rest = keyed_records(buffer_slice(&catalog)); catalog_next(&rest, &item);)
        buffer_format(out, "%.*s is %.*s%s%s;", SLICE_ARGS(item.key),
                      SLICE_ARGS(item.package.version),
                      item.package.checksums.kinds ? " hashed" : "",
                      item.package.published_us ? " dated" : "");
}

TEST(a_gems_index_lists_the_lines_that_can_be_read)
{
    static const struct example examples[] = {
        {"---\n1.0 b:>= 1&< 2,c:= 1|checksum:" HASH ",ruby:>= 2.7,created_at:2024-01-02T03:04:05Z\n"
         "1.0-x86_64-linux |checksum:" HASH "\r\n2.0.rc1 \n",
         "1.0 is 1.0 hashed dated;1.0-x86_64-linux is 1.0 hashed;2.0.rc1 is 2.0.rc1;"},
        {"---\n1.0 checksum:= 1,created_at:= 2|ruby:>= 0\n", "1.0 is 1.0;"},
        {"---\n1.0 |checksum:abc\n1.1 |created_at:soon\n../x |\n1.2-a/b |\n\n", ""},
        {"<html>\n1.0 |\n", "refused"},
        {"", "refused"},
    };

    assert_examples(describe_info, examples);
}

static void describe_contents(contents_function *examine, struct slice file, struct buffer *out)
{
    char storage[LICENSE_TEXT_MAX];
    struct package_contents contents = {.license = BUFFER_IN(storage)};

    if (examine(file, &contents) < 0)
        buffer_add_text(out, "unreadable");
    else
        buffer_format(out, "%.*s%s", SLICE_ARGS(buffer_slice(&contents.license)),
                      contents.runs_code ? " runs code" : "");
}

static void describe_gemspec(struct slice text, struct buffer *out)
{
    describe_contents(rubygems_read_gemspec, text, out);
}

TEST(a_gemspec_gives_licences_and_cannot_hide_extensions)
{
    static const struct example examples[] = {
        {HARMLESS, "MIT"},
        {SPECIFICATION "a: &1 !binary YQ==\nb: *1\nlicenses:\n- MIT\n- Apache-2.0\nextensions:\n",
         "MIT AND Apache-2.0"},
        {SPECIFICATION "metadata: {extensions: [a], licenses: [MIT]}\n", ""},
        {SPECIFICATION "a: &1 [MIT]\nlicenses: *1\n", "NOASSERTION"},
        {SPECIFICATION "extensions:\n- ext/extconf.rb\nextensions: []\n", " runs code"},
        {SPECIFICATION "files: &1 [extconf.rb]\nextensions: *1\n", " runs code"},
        {HARMLESS ":extensions: [extconf.rb]\n", "unreadable"},
        {HARMLESS "!binary ZXh0ZW5zaW9ucw==: [extconf.rb]\n", "unreadable"},
        {HARMLESS "<<: {extensions: [extconf.rb]}\n", "unreadable"},
        {"--- !ruby/hash-with-ivars:Gem::Specification\nivars: {}\n", "unreadable"},
        {HARMLESS "files: [", "unreadable"},
    };

    assert_examples(describe_gemspec, examples);
}

static void add_member(struct buffer *tar, const char *name, char type, struct slice content)
{
    char block[BLOCK_SIZE] = {0};
    const char zeros[BLOCK_SIZE] = {0};

    text_copy(block, 100, slice_of(name));
    text_format(block + 124, 12, "%011zo", content.size);
    block[156] = type;
    buffer_add(tar, SLICE_OF_OBJECT(block));
    buffer_add(tar, content);
    buffer_add(tar, (struct slice){zeros, (BLOCK_SIZE - content.size % BLOCK_SIZE) % BLOCK_SIZE});
}

/* Each word is a file of the gem. An extended header, which Ruby ignores, renames every one. */
static void describe_gem_with(struct slice files, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer gem = BUFFER_UP_TO(MIB);
    CLEANUP(buffer_free) struct buffer data = BUFFER_UP_TO(MIB);
    char name[100];

    for (struct slice word; slice_next_word(&files, &word);) {
        TEXT_COPY(name, word);
        add_member(&data, "header", 'x', SLICE("15 path=README\n"));
        add_member(&data, name, '0', SLICE("puts 'rubygems_plugin.rb'"));
    }
    add_member(&gem, "metadata", '0', SLICE(HARMLESS));
    add_member(&gem, "data.tar.gz", '0', buffer_slice(&data));
    describe_contents(rubygems_examine, buffer_slice(&gem), out);
}

TEST(a_gems_plugin_counts_as_running_code)
{
    static const struct example examples[] = {
        {"lib/a.rb test/rubygems_plugin_test.rb", "MIT"},
        {"lib/a.rb lib/rubygems_plugin.rb", "MIT runs code"},
        {"lib/rubygems_plugin.so", "MIT runs code"},
        {"", "unreadable"},
    };

    assert_examples(describe_gem_with, examples);
}

TEST(a_gem_with_two_gemspecs_or_cut_short_is_unreadable)
{
    CLEANUP(buffer_free) struct buffer gem = BUFFER_UP_TO(MIB);
    char storage[LICENSE_TEXT_MAX];
    struct package_contents contents = {.license = BUFFER_IN(storage)};

    add_member(&gem, "metadata", '0', SLICE(HARMLESS));
    add_member(&gem, "data.tar.gz", '0', SLICE("x"));
    assert_ok(rubygems_examine(buffer_slice(&gem), &contents));
    assert_int_equal(
        rubygems_examine(slice_head(buffer_slice(&gem), buffer_size(&gem) - 1), &contents),
        -EBADMSG);
    add_member(&gem, "metadata.gz", '0', SLICE(HARMLESS));
    assert_int_equal(rubygems_examine(buffer_slice(&gem), &contents), -EBADMSG);
}
