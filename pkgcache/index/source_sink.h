/*
 * A source and a sink, with which a helper thread reads and writes files of any size in bounded
 * memory.
 */
#pragma once

#include "pkgcache/store/temp_file.h"

struct index_source {
    struct slice bytes;
    bool is_mapped;  /* `bytes` maps a file, so pages that have been read can be released */
    size_t released; /* how many bytes have been released */
};

/* Declares that all before `rest`, which is a tail of the source's bytes, has been read. */
void source_advance(struct index_source *source, struct slice rest);

#define DECOMPRESSED_MAX (2 * GIB)
#define SOURCE_PIECE_SIZE (256 * KIB)

/* Takes the next piece off `rest`, which is a tail of the source's bytes. */
struct slice source_take(struct index_source *source, struct slice *rest);

/* Gets each piece in turn. An empty piece marks the end. */
typedef int piece_handler(void *context, struct slice piece, struct error *error);

/* Reads the whole source. With `may_be_compressed`, decompresses gzip, bzip2, xz and Zstandard. */
MUST_CHECK int source_read(struct index_source *source, bool may_be_compressed,
                           piece_handler *handler, void *context, struct error *error);

/*
 * Append to `text`, and call sink_drain() regularly to move the text into the temp file. Without a
 * temp file, all output stays in `text`. Errors are sticky, as in a buffer.
 */
struct index_sink {
    struct buffer text;
    struct temp_file *temp;
    struct ZSTD_CCtx_s *compressor;
    int status; /* a negative errno once writing has failed */
};

#define SINK_NONE ((struct index_sink){.text = BUFFER_UP_TO(64 * MIB)})

/* Compresses the output with Zstandard. Call this before writing anything. */
void sink_compress(struct index_sink *sink);
/* These two return false once the sink has failed. */
bool sink_drain(struct index_sink *sink);
bool sink_finish(struct index_sink *sink);
void sink_free(struct index_sink *sink);
