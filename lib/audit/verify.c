#include "lib/audit/verify.h"

#include <inttypes.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

/* Leaves `result->fault` empty if the line is the next one in the chain. */
static void check_line(struct slice line, struct verification *result)
{
    CLEANUP(json_release) json_t *object = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL);
    struct digest prev;
    uint64_t seq;
    int status = log_line_seq(line, &seq);

    if (status == -ENOTSUP)
        TEXT_FORMAT(result->fault, "the record has a later format; upgrade Postern");
    else if (status < 0 || log_line_prev(line, &prev) < 0 || !object)
        TEXT_FORMAT(result->fault, "the line is not a record");
    else if (seq != result->records + 1)
        TEXT_FORMAT(result->fault,
                    "seq is %" PRIu64 " where %" PRIu64
                    " is due: records were removed, inserted or moved",
                    seq, result->records + 1);
    else if (!digest_equal(&prev, &result->head))
        TEXT_FORMAT(result->fault,
                    "prev is not the hash of the record before: one of the two was changed");
}

static int check_segment(int directory, const char *name, bool last, struct verification *result)
{
    CLEANUP(segment_close) struct segment_reader reader = {.fd = -1};
    struct slice line;
    int status = segment_open(&reader, directory, name);
    if (status < 0)
        return status;

    TEXT_COPY(result->file.text, slice_of(name));
    for (result->line = 1; (status = segment_next_line(&reader, &line)) > 0; result->line++) {
        check_line(line, result);
        if (result->fault[0] != '\0')
            return 0;
        result->head = digest_of(line);
        result->records++;
    }
    result->torn = buffer_size(&reader.pending) > 0;
    if (status == -EMSGSIZE)
        TEXT_FORMAT(result->fault, "the line is longer than any record");
    else if (status < 0)
        return status;
    else if (result->torn && !last)
        TEXT_FORMAT(result->fault, "the segment ends in part of a line");
    return 0;
}

int log_verify(int directory, struct verification *result, struct error *error)
{
    CLEANUP(listing_free) struct listing segments = {0};
    struct verification found = {0};
    int status = directory_list(directory, SEGMENT_SUFFIX, &segments);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot list the log's files");

    for (size_t i = 0; i < segments.count && !found.broken; i++) {
        status = check_segment(directory, segments.names[i], i + 1 == segments.count, &found);
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot read %s", segments.names[i]);
        found.segments++;
        found.broken = found.fault[0] != '\0';
    }
    *result = found;
    return 0;
}
