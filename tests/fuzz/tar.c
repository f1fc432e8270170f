/* A guest's archive: the sanitizer's output is complete, with plain paths and no devices. */
#include <stdio.h>

#include "lib/files/path.h"
#include "microvm/keeper/files/tar_sanitizer.h"
#include "tests/fuzz/fuzz.h"

/* A fuzzer would seldom hit on the right sums. */
static void fix_checksums(struct buffer *archive)
{
    for (size_t at = 0; at + TAR_BLOCK <= buffer_size(archive); at += TAR_BLOCK) {
        char *block = archive->storage + at;
        unsigned sum = 0;

        if (memcmp(block + 257, "ustar", 5) != 0)
            continue;
        memset(block + 148, ' ', 8);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (uint8_t)block[i];
        snprintf(block + 148, 7, "%06o", sum);
    }
}

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free)
    struct buffer archive = BUFFER_UP_TO(MIB), sanitized = BUFFER_UP_TO(64 * MIB);
    struct tar_sanitizer sanitizer = {.has_top = true};
    struct tar_reader reader = {0};
    int event;

    buffer_add(&archive, input);
    fix_checksums(&archive);
    if (tar_sanitizer_feed(&sanitizer, buffer_slice(&archive), &sanitized) < 0 ||
        tar_sanitizer_finish(&sanitizer, &sanitized))
        return;
    for (struct slice rest = buffer_slice(&sanitized), data;
         (event = tar_read(&reader, &rest, &data));) {
        const struct tar_entry *entry = &reader.entry;

        INVARIANT(event > 0 && entry->kind != TAR_OTHER);
        INVARIANT(entry->kind == TAR_NOTE || !entry->path[0] ||
                  path_is_plain(slice_of(entry->path)));
        INVARIANT(entry->kind != TAR_SYMLINK || entry->target[0] != '/');
    }
    INVARIANT(reader.has_ended);
}
