#include "lib/base/text.h"
#include "lib/files/path.h"
#include "lib/files/tar.h"
#include "tests/unit/unit.h"

static void describe_link(struct slice input, struct buffer *out)
{
    struct slice path = {0}, target = {0};

    slice_cut(input, ' ', &path, &target);
    buffer_add_text(out, !path_is_plain(path)                      ? "not plain"
                         : path_link_stays_inside(path, target, 1) ? "in"
                                                                   : "out");
}

TEST(symlinks_that_escape_the_top_directory_are_detected)
{
    static const struct example examples[] = {
        {"top/a b", "in"},           {"top/d/a ../b", "in"},    {"top/d/a ./../b/", "in"},
        {"top/a ..", "out"},         {"top/d/a ../..", "out"},  {"top/a /etc", "out"},
        {"top/d/a b/..", "out"},     {"top b", "out"},          {"top/a ", "out"},
        {"top/../a b", "not plain"}, {"/top/a b", "not plain"}, {"top//a b", "not plain"},
        {"top/./a b", "not plain"},  {"top/a/ b", "not plain"},
    };
    assert_examples(describe_link, examples);
}

static void fill(char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        text[i] = "a \n=\xff"[unit_random(5)];
    text[size] = '\0';
}

TEST(tar_entries_round_trip_however_the_input_is_split)
{
    static const size_t lengths[] = {1, 99, 100, 101, 255, 490, 512, PATH_MAX - 1};

    for (int round = 0; round < 200; round++) {
        CLEANUP(buffer_free) struct buffer archive = BUFFER_UP_TO(MIB), got = BUFFER_UP_TO(MIB);
        struct tar_entry entry = {.kind = unit_random(3), .mode = unit_random(01000)};
        struct tar_reader reader = {0};
        char contents[2 * TAR_BLOCK] = "";
        size_t entries = 0;

        fill(entry.path, UNIT_PICK(lengths));
        fill(entry.target, entry.kind == TAR_SYMLINK ? UNIT_PICK(lengths) : 0);
        fill(contents, entry.size = entry.kind == TAR_FILE ? unit_random(sizeof(contents)) : 0);
        tar_write_header(&entry, &archive);
        buffer_add_text(&archive, contents);
        tar_write_padding(entry.size, &archive);
        tar_write_end(&archive);
        for (struct slice rest = buffer_slice(&archive); rest.size > 0;) {
            struct slice piece = slice_head(rest, 1 + unit_random(700)), data;
            rest = slice_skip(rest, piece.size);
            for (int event; (event = tar_read(&reader, &piece, &data)) != TAR_NEED_INPUT;) {
                assert_true(event > 0);
                if (event == TAR_DATA) {
                    buffer_add(&got, data);
                    continue;
                }
                entries++;
                assert_string_equal(reader.entry.path, entry.path);
                assert_string_equal(reader.entry.target, entry.target);
                assert_int_equal(reader.entry.kind, entry.kind);
                assert_int_equal(reader.entry.mode, entry.mode);
            }
        }
        assert_true(entries == 1 && reader.has_ended);
        assert_buffer(&got, contents);
    }
}

TEST(a_file_beyond_8_gib_keeps_its_size)
{
    CLEANUP(buffer_free) struct buffer archive = BUFFER_UP_TO(MIB);
    struct tar_reader reader = {0};

    tar_write_header(&(struct tar_entry){.size = 1ULL << 40, .path = "large"}, &archive);

    struct slice rest = buffer_slice(&archive), data;
    assert_int_equal(tar_read(&reader, &rest, &data), TAR_ENTRY);
    assert_int_equal(reader.entry.size, 1ULL << 40);
}
