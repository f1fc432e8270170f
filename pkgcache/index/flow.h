/* Reading and writing files of any size in a fixed amount of memory, on a helper thread. */
#pragma once

#include "pkgcache/draft.h"

struct source {
    struct slice whole;
    bool is_mapped;   /* from a file, so the pages that have been read can be given back */
    size_t forgotten; /* how much has been */
};

/* Says that all before `rest`, which is an end of the whole, is done with. */
void source_advance(struct source *source, struct slice rest);

#define UNPACKED_MAX (2 * GIB)
#define SOURCE_PIECE_SIZE (256 * KIB)

/* Takes the next piece off `rest`, which is the end of the source. */
struct slice source_take(struct source *source, struct slice *rest);

/* An empty piece is the last. */
typedef int piece_handler(void *context, struct slice piece, struct error *error);

/* With `may_be_packed`, gzip, bzip2, xz and Zstandard are undone. */
MUST_CHECK int source_read(struct source *source, bool may_be_packed, piece_handler *handler,
                           void *context, struct error *error);

/* Write to `text`, and drain it now and then. With no draft, all stays in `text`. */
struct sink {
    struct buffer text;
    struct draft *draft;
    struct ZSTD_CCtx_s *packer;
    int status; /* of the disk */
};

#define SINK_NONE ((struct sink){.text = BUFFER_UP_TO(64 * MIB)})

/* From the start, as Zstandard. */
void sink_pack(struct sink *sink);
/* Returns false once it has failed. */
bool sink_drain(struct sink *sink);
bool sink_finish(struct sink *sink);
void sink_free(struct sink *sink);
