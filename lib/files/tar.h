/*
 * The tar format (ustar, with the long names of pax and GNU), with no I/O. libarchive would not do:
 * its calls block, and the guest's agent is a static program.
 */
#pragma once

#include <limits.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define TAR_BLOCK ((size_t)512)

enum tar_kind {
    TAR_FILE,
    TAR_DIRECTORY,
    TAR_SYMLINK,
    TAR_OTHER, /* a device, a pipe, a socket or a hard link */
    TAR_NOTE,  /* no file but a remark, in `target`, which other readers pass over */
};

struct tar_entry {
    enum tar_kind kind;
    unsigned mode;
    uint64_t size;       /* 0 for all but a file */
    uint64_t modified;   /* in seconds since 1970 */
    char path[PATH_MAX]; /* not checked; without "./" before it or "/" after, so perhaps empty */
    char target[PATH_MAX];
    char comment[96]; /* of pax, which other readers pass over; cut to fit */
};

enum tar_event {
    TAR_STARVED, /* all of the input is taken */
    TAR_ENTRY,
    TAR_DATA,
};

/* Starts zeroed. */
struct tar_reader {
    struct tar_entry entry;
    uint64_t data_left; /* of the entry */
    bool has_ended;

    size_t padding_left, filled, extension_size;
    char extension_type; /* while `block` gathers what a header has announced */
    bool has_path, has_target, has_size, has_comment;
    char block[4 * PATH_MAX];
};

/* Takes from `input`, and returns an enum tar_event. Fails with -EBADMSG. */
MUST_CHECK int tar_read(struct tar_reader *reader, struct slice *input, struct slice *data);

/* A file's data follows, and then its padding. */
void tar_write_header(const struct tar_entry *entry, struct buffer *out);
void tar_write_padding(uint64_t size, struct buffer *out);
void tar_write_end(struct buffer *out);
