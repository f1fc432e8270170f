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
struct index_wish {
    struct slice sandbox, tenant;
    struct slice host; /* a name, an address, or "*." and a suffix */
    unsigned types;    /* a bit for each */
    bool denials, packages;
    uint64_t since_us, until_us;
};

struct index {
    struct slice file; /* empty if there is none */
    size_t block_count;
};

struct index_path {
    char text[64];
};

struct index_path index_path_for(const struct segment_name *segment);

/* Makes the index of a segment from its lines. NULL if memory has run out. */
struct index_builder *index_builder_new(void);
void index_builder_free(struct index_builder **builder);
/* With each line, as soon as `reader` has returned it. */
void index_builder_add(struct index_builder *builder, const struct segment_reader *reader,
                       struct slice line);
/* Once `reader` is at its end. */
MUST_CHECK int index_builder_finish(struct index_builder *builder,
                                    const struct segment_reader *reader, struct buffer *out);

/* All of that, for a segment that has just been opened. */
MUST_CHECK int index_build(struct segment_reader *reader, struct buffer *out);

/* Returns whether there is one that fits. */
bool index_open(struct index *index, int directory, const struct segment_reader *segment);
void index_close(struct index *index);

/* Sets `out` to marks: a bit for each block that may hold a wanted line after that one. */
void index_search(const struct index *index, const struct index_wish *wish, uint64_t after_seq,
                  struct buffer *out);

/* Finds the next run of marked blocks, from `*block` on, as offsets in the segment's file. */
bool index_next_run(const struct index *index, struct slice marks, size_t *block, uint64_t *offset,
                    uint64_t *end);
