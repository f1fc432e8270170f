#include "lib/audit/segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define READ_SIZE (64 * KIB)

struct segment_name segment_name_for(uint64_t first_seq)
{
    struct segment_name name;
    TEXT_FORMAT(name.text, "%016" PRIu64 SEGMENT_SUFFIX, first_seq);
    return name;
}

int segment_first_seq(const char *name, uint64_t *first_seq)
{
    struct slice digits = slice_of(name);

    if (!slice_strip_suffix(&digits, SEGMENT_SUFFIX))
        return -EINVAL;
    return slice_to_number(digits, 10, INT64_MAX, first_seq);
}

static bool take_member(struct slice *rest, const char *key, uint64_t *number)
{
    struct slice digits;
    return slice_strip_prefix(rest, key) && slice_cut(*rest, ',', &digits, rest) &&
           slice_to_number(digits, 10, INT64_MAX, number) == 0;
}

int log_line_seq(struct slice line, uint64_t *seq)
{
    uint64_t version;

    if (!take_member(&line, "{\"v\":", &version))
        return -EBADMSG;
    if (version > LOG_FORMAT_VERSION)
        return -ENOTSUP;
    return take_member(&line, "\"seq\":", seq) ? 0 : -EBADMSG;
}

int log_line_prev(struct slice line, struct digest *prev)
{
    struct slice hex;

    if (!slice_strip_suffix(&line, "\"}") || !slice_cut_last(line, '"', &line, &hex) ||
        !slice_ends_with(line, ",\"prev\":") || digest_parse(hex, prev) < 0)
        return -EBADMSG;
    return 0;
}

int segment_open(struct segment_reader *reader, int directory, const char *name)
{
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno_code();
    *reader = (struct segment_reader){.fd = fd, .pending = BUFFER_UP_TO(LOG_LINE_MAX + READ_SIZE)};
    return 0;
}

void segment_close(struct segment_reader *reader)
{
    fd_close(&reader->fd);
    buffer_free(&reader->pending);
    reader->last_size = 0;
}

int segment_next_line(struct segment_reader *reader, struct slice *line)
{
    buffer_consume(&reader->pending, reader->last_size);
    reader->last_size = 0;
    while (!slice_cut(buffer_slice(&reader->pending), '\n', line, NULL)) {
        if (buffer_size(&reader->pending) > LOG_LINE_MAX)
            return -EMSGSIZE;

        char *room = buffer_reserve(&reader->pending, READ_SIZE);
        if (!room)
            return -ENOMEM;
        ssize_t got = read(reader->fd, room, READ_SIZE);
        if (got <= 0)
            return got < 0 ? errno_code() : 0;
        buffer_commit(&reader->pending, (size_t)got);
    }
    reader->last_size = line->size + 1;
    return 1;
}
