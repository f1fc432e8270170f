#include "lib/audit/log/walk.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/unit.h"

#define LINE(seq) "{\"v\":1,\"seq\":" #seq ",\"whole\":true}"
#define TORN(seq) "{\"v\":1,\"seq\":" #seq ",\"torn"

/* Overwrites the segment in place, as auditd does. */
static void rewrite(uint64_t first_seq, const char *text)
{
    CLEANUP(fd_close)
    int file = openat(unit_directory(), segment_name_for(first_seq, false).text,
                      O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    assert_int_equal(write(file, text, strlen(text)), strlen(text));
}

/* Returns an empty slice at the end of the log. */
static struct slice next_line(struct log_walk *walk)
{
    struct slice line;
    int status = -EAGAIN;

    for (int tries = 0; tries < 10 && status == -EAGAIN; tries++)
        status = log_walk_next(walk, &line);
    assert_in_range(status, 0, 1);
    return status == 1 ? line : SLICE("");
}

TEST(a_reader_discards_a_torn_line_that_was_replaced)
{
    for (int has_reached_end = 0; has_reached_end < 2; has_reached_end++) {
        CLEANUP(log_walk_end) struct log_walk walk;
        log_walk_start(&walk, unit_directory(), NULL, 0);
        rewrite(1, LINE(1) "\n" TORN(2));
        assert_slice(next_line(&walk), LINE(1));
        if (has_reached_end)
            assert_slice(next_line(&walk), "");
        rewrite(1, LINE(1) "\n" LINE(2) "\n");
        assert_slice(next_line(&walk), LINE(2));
    }
}

TEST(a_reader_follows_the_log_out_of_a_segment_that_had_no_whole_line)
{
    CLEANUP(log_walk_end) struct log_walk walk;

    log_walk_start(&walk, unit_directory(), NULL, 0);
    rewrite(1, LINE(1) "\n");
    rewrite(2, TORN(2));
    assert_slice(next_line(&walk), LINE(1));
    assert_slice(next_line(&walk), "");
    assert_ok(unlinkat(unit_directory(), segment_name_for(2, false).text, 0));
    rewrite(1, LINE(1) "\n" LINE(2) "\n");
    rewrite(3, LINE(3) "\n");
    assert_slice(next_line(&walk), LINE(2));
    assert_slice(next_line(&walk), LINE(3));
    assert_slice(next_line(&walk), "");
}
