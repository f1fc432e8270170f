/*
 * The index of a closed segment, which says where a query need not look. Each block of lines has a
 * Bloom filter of what they are about. The filters are stored crosswise, one row for each bit, so a
 * query reads a few rows and no more. An index is made from its segment alone, and one that is
 * missing or does not fit only costs speed.
 */
#pragma once

#include "lib/audit/log/segment.h"

#define INDEX_DIRECTORY "index" /* in the log's */
#define INDEX_SIZE_MAX (512 * MIB)

/* What all the lines that a query wants have in common. A zeroed one wants every line. */
struct segment_index_query {
    struct slice sandbox, tenant;
    struct slice host; /* a name, an address, or "*." and a suffix */
    unsigned types;    /* a bit for each */
    bool denials, packages;
    uint64_t since_us, until_us;
};

struct segment_index {
    struct slice file; /* empty if there is none */
    size_t block_count;
};

struct segment_index_path {
    char text[64];
};

struct segment_index_path segment_index_path_for(const struct segment_name *segment);

/* Makes the index of a segment from its lines. NULL if memory has run out. */
struct segment_index_builder *segment_index_builder_new(void);
void segment_index_builder_free(struct segment_index_builder **builder);
/* With each line, as soon as `reader` has returned it. */
void segment_index_builder_add(struct segment_index_builder *builder,
                               const struct segment_reader *reader, struct slice line);
/* Once `reader` is at its end. */
MUST_CHECK int segment_index_builder_finish(struct segment_index_builder *builder,
                                            const struct segment_reader *reader,
                                            struct buffer *out);

/* All of that, for a segment that has just been opened. */
MUST_CHECK int segment_index_build(struct segment_reader *reader, struct buffer *out);

/* Returns whether there is one that fits. */
bool segment_index_open(struct segment_index *index, int directory,
                        const struct segment_reader *segment);
void segment_index_close(struct segment_index *index);

/* Sets `out` to marks: a bit for each block that may hold a wanted line after that one. */
void segment_index_search(const struct segment_index *index,
                          const struct segment_index_query *index_query, uint64_t after_seq,
                          struct buffer *out);

/* Finds the next run of marked blocks, from `*block` on, as offsets in the segment's file. */
bool segment_index_next_run(const struct segment_index *index, struct slice marks, size_t *block,
                            uint64_t *offset, uint64_t *end);
