#include "auditd/writer/rewrite.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "auditd/writer/temp_file.h"
#include "lib/audit/log/walk.h"
#include "lib/base/file.h"

#define PARTIAL ".rewritten"

/* Avoids fd_copy(), which may make the new file share the old file's blocks. */
static int copy_bytes(int from, int to)
{
    char piece[64 * KIB];
    int status = 0;

    for (ssize_t got; status == 0 && (got = read(from, piece, sizeof(piece))) != 0;)
        status = got < 0 ? errno_code() : fd_write_all(to, (struct slice){piece, (size_t)got});
    return status;
}

static int rewrite(int directory, uint64_t first_seq)
{
    const struct segment_name name = segment_name_for(first_seq, false);
    CLEANUP(fd_close) int old = openat(directory, name.text, O_RDONLY | O_CLOEXEC);

    if (old < 0) /* a segment that was compressed meanwhile is already a new file */
        return errno == ENOENT ? 0 : errno_code();

    CLEANUP(fd_close) int new = log_temp_file_open(directory, PARTIAL);
    const int status = new < 0 ? new : copy_bytes(old, new);
    return log_temp_file_finish(directory, new, PARTIAL, name.text, status);
}

static bool is_chain_intact(int directory, uint64_t after_seq, const struct digest *head)
{
    CLEANUP(log_walk_end) struct log_walk walk;
    struct digest last = *head, prev;
    struct slice line;
    uint64_t expected = after_seq + 1, seq;
    int status;

    log_walk_start(&walk, directory, NULL, after_seq);
    while ((status = log_walk_next(&walk, &line)) > 0 || status == -EAGAIN) {
        if (status == -EAGAIN)
            continue;
        if (line_read_seq(line, &seq) < 0 || seq != expected++ ||
            digest_parse(line_prev(line), &prev) < 0 ||
            (seq > after_seq + 1 && !digest_equal(&prev, &last)))
            return false;
        last = digest_of(line);
    }
    return status == 0 && expected > after_seq + 1 && digest_equal(&last, head);
}

int rewrite_segments(int directory, uint64_t synced_seq, const struct digest *head, bool *is_intact)
{
    CLEANUP(segment_list_free) struct segment_list segments = {0};
    int status = segment_list_read(directory, &segments);

    for (size_t i = 0; status == 0 && i < segments.count; i++)
        if (i + 1 == segments.count || segments.first_seqs[i + 1] > synced_seq + 1)
            status = rewrite(directory, segments.first_seqs[i]);
    *is_intact = status == 0 && is_chain_intact(directory, synced_seq, head);
    return status;
}
