#include "lib/files/manifest.h"

#include "lib/base/text.h"
#include "tests/unit/unit.h"

static void describe(struct slice text, struct buffer *out)
{
    struct manifest_record record;

    if (manifest_parse(text, &record) < 0)
        buffer_add_text(out, "refused");
    else
        buffer_format(out, "%c|%o|%ju|%jx|%.*s", record.kind, record.mode, (uintmax_t)record.size,
                      (uintmax_t)record.stamp, SLICE_ARGS(record.path));
}

TEST(a_record_has_a_plain_path_and_no_special_bits)
{
    static const struct example examples[] = {
        {"f 644 5 1f a b/ c", "f|644|5|1f|a b/ c"},
        {"= 0 0 ff ", "=|0|0|ff|"},
        {"f 644 5 1f ", "refused"},
        {"f 644 5 1f ../a", "refused"},
        {"f 644 5 1f /a", "refused"},
        {"f 644 5 1f a//b", "refused"},
        {"f 4755 5 1f a", "refused"},
        {"f 644 -1 1f a", "refused"},
        {"f 644 5 10000000000000000 a", "refused"},
        {"x 644 5 1f a", "refused"},
        {"f 644 5", "refused"},
    };
    assert_examples(describe, examples);
}

static uint64_t hash_record(const char *text)
{
    struct manifest_record record;

    assert_ok(manifest_parse(slice_of(text), &record));
    return manifest_record_hash(&record);
}

TEST(fingerprint_tracks_changes_but_ignores_the_git_index_and_caches)
{
    assert_int_not_equal(hash_record("f 644 5 1 a"), hash_record("f 644 5 2 a"));
    assert_int_not_equal(hash_record("f 644 5 1 a"), hash_record("f 644 5 1 b"));
    assert_int_not_equal(hash_record("f 644 5 1 a") + hash_record("f 644 5 2 b"),
                         hash_record("f 644 5 2 a") + hash_record("f 644 5 1 b"));
    assert_int_not_equal(hash_record("f 644 41 1 .git/refs/heads/main"), 0);
    assert_int_equal(hash_record("f 644 5 1 .git/index"), 0);
    assert_int_equal(hash_record("f 644 5 1 .git/FETCH_HEAD"), 0);
}
