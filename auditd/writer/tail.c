#include "auditd/writer/tail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"

static int read_last_line(struct segment_reader *reader, struct log_tail *tail, struct error *error)
{
    struct slice bytes;
    struct line first;
    int status, parse_status = 0;

    if (segment_next_line(reader, &bytes) > 0 && line_read_head(bytes, &first) == 0)
        tail->file_began_us = line_time_us(&first);
    segment_seek(reader, 0, UINT64_MAX);
    segment_seek_near(reader, UINT64_MAX);
    while ((status = segment_next_line(reader, &bytes)) > 0) {
        parse_status = line_read_seq(bytes, &tail->seq);
        tail->head = digest_of(bytes);
    }

    const struct slice torn = buffer_slice(&reader->pending);
    if (status == -EMSGSIZE && segment_ends_in_zeros(reader))
        status = 0;
    if (parse_status == -ENOTSUP)
        return FAIL(error, parse_status, "audit/%s has a later format; upgrade Postern",
                    reader->name.text);
    if (parse_status < 0 || status == -EMSGSIZE || status == -EBADMSG ||
        (reader->is_compressed && torn.size > 0))
        return FAIL(error, -EBADMSG,
                    "audit/%s does not end in a record; see 'postern log verify', and move the log "
                    "aside to start a new one",
                    reader->name.text);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot read audit/%s", reader->name.text) : 0;
}

/*
 * Opens the last segment for appending, and cuts off a torn line. A segment with no complete line
 * is removed, or readers would take the previous segment to be closed.
 */
static int reopen(int directory, const struct segment_reader *reader, struct log_tail *tail,
                  struct error *error)
{
    const char *name = reader->name.text;
    CLEANUP(fd_close) int file = openat(directory, name, O_WRONLY | O_APPEND | O_CLOEXEC);
    struct stat file_stat;

    segment_tell(reader, &tail->file_size);
    if (file < 0 || fstat(file, &file_stat) < 0)
        return FAIL_ERRNO(error, "cannot open audit/%s", name);
    tail->torn_size += (uint64_t)file_stat.st_size - tail->file_size;
    if (tail->file_size == 0 ? unlinkat(directory, name, 0) < 0
                             : (uint64_t)file_stat.st_size > tail->file_size &&
                                   ftruncate(file, (off_t)tail->file_size) < 0)
        return FAIL_ERRNO(error, "cannot remove a torn line from audit/%s", name);
    if (tail->file_size > 0)
        tail->file = fd_take(&file);
    return 0;
}

static bool read_log_id(struct segment_reader *reader, struct log_id *id)
{
    struct slice bytes;
    struct line line;
    struct signed_statement statement;

    reader->needle = SLICE("\"type\":\"checkpoint\"");
    for (int status; (status = segment_next_line(reader, &bytes)) > 0 || status == -EAGAIN;) {
        if (status > 0 && line_read(bytes, &line) == 0 &&
            statement_from_line(&line, &statement) == 0) {
            *id = statement.log;
            return true;
        }
    }
    return false;
}

int log_tail_find(int directory, struct log_tail *tail, struct error *error)
{
    CLEANUP(segment_list_free) struct segment_list segments = {0};
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    int status = segment_list_read(directory, &segments);

    *tail = (struct log_tail){.file = -1};
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot list the log's files");
    for (size_t i = segments.count; i-- > 0 && tail->seq == 0;) {
        if ((status = segment_open(&reader, directory, segments.first_seqs[i])) < 0)
            return FAIL_CAUSE(error, status, "cannot open audit/%s", reader.name.text);
        tail->file_first_seq = segments.first_seqs[i];
        if (read_last_line(&reader, tail, error) < 0 ||
            (!reader.is_compressed && reopen(directory, &reader, tail, error) < 0))
            return -EIO;
    }
    for (size_t i = segments.count; i-- > 0;)
        if (segment_open(&reader, directory, segments.first_seqs[i]) == 0 &&
            read_log_id(&reader, &tail->id))
            return 0;
    random_fill(&tail->id, sizeof(tail->id));
    return 0;
}

void log_tail_close_file(struct log_tail *tail)
{
    tail->segments_closed += tail->file >= 0;
    fd_close(&tail->file);
}
