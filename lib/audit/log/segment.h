/*
 * The log on disk: segments of JSON lines, each named for the `seq` of its first line so that name
 * order is log order. An old one is packed: zstd frames of whole lines, so that it can be read from
 * the start of any frame. If a crash has left both forms, the plain one counts.
 */
#pragma once

#include "lib/audit/line.h"
#include "lib/base/error.h"

#define SEGMENT_SUFFIX ".jsonl"
#define SEGMENT_COMPRESSED_SUFFIX SEGMENT_SUFFIX ".zst"
/* A frame, and a block of the index, ends with the line that takes it to this size. */
#define SEGMENT_BLOCK_SIZE (16 * KIB)

struct segment_name {
    char text[32];
};

struct segment_name segment_name_for(uint64_t first_seq, bool is_compressed);

struct segment_list {
    uint64_t *first_seqs; /* in order */
    size_t count;
    char misnamed_file[64]; /* a file with a segment's suffix, and another name */
};

/* Replaces what `segments` held. */
MUST_CHECK int segment_list_read(int directory, struct segment_list *segments);
void segment_list_free(struct segment_list *segments);

/* Reads a segment line by line, also while it grows. */
struct segment_reader {
    int fd;
    struct segment_name name;
    uint64_t offset, end; /* in the file */
    struct slice needle;  /* lines without it are passed over; the caller may set it */
    struct buffer pending;
    size_t last_size; /* of the line last returned */

    bool is_compressed, is_in_frame;
    struct ZSTD_DCtx_s *decompressor;
    struct buffer compressed;
};

#define SEGMENT_READER_NONE ((struct segment_reader){.fd = -1})

/* The reader may have another one open. */
MUST_CHECK int segment_open(struct segment_reader *reader, int directory, uint64_t first_seq);
void segment_close(struct segment_reader *reader);

/*
 * Returns 1 and a line without its newline, valid until the next call, or 0 at the end. Part of a
 * line at the end stays in `pending`. Fails with -EMSGSIZE on a line longer than any record, with
 * -EBADMSG on bad packing, and with -EAGAIN after a long search for the needle.
 */
MUST_CHECK int segment_next_line(struct segment_reader *reader, struct slice *line);

/* After -EMSGSIZE: whether the rest is zeros, as a power cut can leave where lines were to be. */
bool segment_ends_in_zeros(const struct segment_reader *reader);

/* Whether segment_seek() could come back to the next line, and to which offset. */
bool segment_tell(const struct segment_reader *reader, uint64_t *offset);
/* Reads from there up to `end`, which may be UINT64_MAX. */
void segment_seek(struct segment_reader *reader, uint64_t offset, uint64_t end);
/* Moves to a line somewhat before that one, where that can be done without reading all. */
void segment_seek_near(struct segment_reader *reader, uint64_t seq);
