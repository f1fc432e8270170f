/*
 * The log on disk: segments of JSON lines, each named for the `seq` of its first line so that name
 * order is log order. Every line starts {"v":1,"seq":N, and ends ,"prev":"HEX"}.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/base/digest.h"
#include "lib/base/error.h"

#define SEGMENT_SUFFIX ".jsonl"

enum {
    LOG_FORMAT_VERSION = 1,
    /* An escape takes six bytes for one. */
    LOG_LINE_MAX = 6 * RECORD_SIZE_MAX + 4096,
};

struct segment_name {
    char text[32];
};

struct segment_name segment_name_for(uint64_t first_seq);
MUST_CHECK int segment_first_seq(const char *name, uint64_t *first_seq);

/* Reads the fixed start of a line. Fails with -ENOTSUP on a later format. */
MUST_CHECK int log_line_seq(struct slice line, uint64_t *seq);
MUST_CHECK int log_line_prev(struct slice line, struct digest *prev);

/* Reads a segment line by line, also while it grows. */
struct segment_reader {
    int fd;
    struct buffer pending;
    size_t last_size; /* of the line last returned */
};

MUST_CHECK int segment_open(struct segment_reader *reader, int directory, const char *name);
void segment_close(struct segment_reader *reader);

/*
 * Returns 1 and a line without its newline, valid until the next call, or 0 at the end. Part of a
 * line at the end stays in `pending`. Fails with -EMSGSIZE on a line longer than any record.
 */
MUST_CHECK int segment_next_line(struct segment_reader *reader, struct slice *line);
