/*
 * A streaming tar reader and writer: ustar, with pax and GNU long names. No I/O. libarchive does
 * not fit, because its calls block and the guest agent is statically linked.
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
    TAR_OTHER, /* a device, a FIFO, a socket or a hard link */
    TAR_NOTE,  /* a pax global comment, in `target`; other tar readers ignore it */
};

struct tar_entry {
    enum tar_kind kind;
    unsigned mode;
    uint64_t size;       /* 0 unless it is a file */
    uint64_t modified;   /* Unix time, in seconds */
    char path[PATH_MAX]; /* unvalidated and maybe empty; no leading "./" or trailing "/" */
    char target[PATH_MAX];
    char comment[96]; /* a pax comment, truncated to fit */
};

enum tar_event {
    TAR_NEED_INPUT, /* all the input has been consumed */
    TAR_ENTRY,
    TAR_DATA,
};

/* Initialize it to zero. */
struct tar_reader {
    struct tar_entry entry;
    uint64_t data_left; /* in the current entry */
    bool has_ended;

    size_t padding_left, filled, extension_size;
    char extension_type; /* set while `block` collects a pax or GNU extension */
    bool has_path, has_target, has_size, has_comment;
    char block[4 * PATH_MAX];
};

/*
 * Consumes `input` up to the next event, and returns an enum tar_event or -EBADMSG. TAR_ENTRY sets
 * `reader->entry`, and TAR_DATA points `data` into the input.
 */
MUST_CHECK int tar_read(struct tar_reader *reader, struct slice *input, struct slice *data);

/* After a file's header, the caller writes the data and then calls tar_write_padding(). */
void tar_write_header(const struct tar_entry *entry, struct buffer *out);
void tar_write_padding(uint64_t size, struct buffer *out);
void tar_write_end(struct buffer *out);
