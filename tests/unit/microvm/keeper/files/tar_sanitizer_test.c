#include "microvm/keeper/files/tar_sanitizer.h"

#include "lib/base/text.h"
#include "tests/unit/unit.h"

/* "d/" is a directory, "a>b" a link, "a!" a device, and any other word a file. */
static void pack(struct slice words, struct buffer *archive)
{
    for (struct slice word, target; slice_next_word(&words, &word);) {
        struct tar_entry entry = {.kind = slice_strip_suffix(&word, "/")   ? TAR_DIRECTORY
                                          : slice_strip_suffix(&word, "!") ? TAR_OTHER
                                                                           : TAR_FILE};
        if (slice_cut(word, '>', &word, &target)) {
            entry.kind = TAR_SYMLINK;
            TEXT_COPY(entry.target, target);
        }
        TEXT_COPY(entry.path, word);
        tar_write_header(&entry, archive);
    }
    tar_write_end(archive);
}

static void describe(struct slice input, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer archive = BUFFER_UP_TO(MIB), sanitized = BUFFER_UP_TO(MIB);
    struct tar_sanitizer sanitizer = {.has_top = true};
    struct tar_reader reader = {0};

    pack(input, &archive);
    if (tar_sanitizer_feed(&sanitizer, buffer_slice(&archive), &sanitized) < 0 ||
        tar_sanitizer_finish(&sanitizer, &sanitized)) {
        buffer_add_text(out, "refused");
        return;
    }
    for (struct slice rest = buffer_slice(&sanitized), data; tar_read(&reader, &rest, &data) > 0;)
        buffer_format(out, "%s%s;", reader.entry.kind == TAR_NOTE ? "note" : reader.entry.path,
                      reader.entry.comment[0] ? " held" : "");
}

TEST(unsafe_entries_are_dropped_or_refused)
{
    static const struct example examples[] = {
        {"t/ t/a t/d/ t/d/l>../a t/e", "t;t/a;t/d;t/d/l;t/e;"},
        {"t/ t/l>/etc t/m>.. t/null!", "t;note;note;note;"},
        {"t>a", "note;"},
        {"t/ t/l>a t/l/through", "refused"},
        {"t/ t/a t/a", "refused"},
        {"t/ t/b t/a", "refused"},
        {"t/ t/missing/a", "refused"},
        {"t/ t/../a", "refused"},
        {"t/ u", "refused"},
        {"/etc/passwd", "refused"},
    };
    assert_examples(describe, examples);
}

TEST(files_that_could_run_code_on_the_host_are_marked_as_held)
{
    static const struct example examples[] = {
        {"t/ t/.envrc t/a", "t;t/.envrc held;t/a;"},
        {"t/ t/.git/ t/.git/HEAD t/.git/config", "t;t/.git;t/.git/HEAD;t/.git/config held;"},
        {"t/ t/HEAD t/config t/hooks/ t/hooks/a", "t;t/HEAD;t/config held;t/hooks;t/hooks/a held;"},
        {"t/ t/a/ t/a/HEAD t/b/ t/b/config", "t;t/a;t/a/HEAD;t/b;t/b/config;"},
    };
    assert_examples(describe, examples);
}
