/*
 * A segment, plain or packed, that may have been forged. It is read to its end, and verified. Its
 * index hides no line from a query, and a forged index does no harm.
 */
#include <unistd.h>
#include <zstd.h>

#include "lib/audit/log/verify.h"
#include "lib/audit/log/walk.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static size_t count_denials(void)
{
    CLEANUP(log_walk_end) struct log_walk walk;
    struct slice bytes;
    struct line line;
    size_t count = 0;

    log_walk_start(&walk, scratch_directory(), &(struct segment_index_query){.denials = true}, 0);
    for (int status; (status = log_walk_next(&walk, &bytes)) > 0 || status == -EAGAIN;)
        count += status > 0 && line_read(bytes, &line) == 0 && line_is_denial(&line);
    return count;
}

static void verify(void)
{
    CLEANUP(log_verifier_release) struct log_verifier verifier = {.directory = scratch_directory()};
    struct error error;
    int status = log_verifier_start(&verifier, &error) < 0 ? -EIO : 1;

    while (status > 0)
        status = log_verifier_step(&verifier, &error);
    if (status == 0)
        json_decref(log_verifier_describe(&verifier));
}

static void check_index(const struct segment_name *name, struct slice forged)
{
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    CLEANUP(buffer_free) struct buffer index = BUFFER_UP_TO(64 * MIB);
    const struct segment_index_path path = segment_index_path_for(name);
    const size_t all = count_denials();

    if (segment_open(&reader, scratch_directory(), 1) < 0 ||
        segment_index_build(&reader, &index) < 0)
        return;
    scratch_put(path.text, buffer_slice(&index));
    INVARIANT(count_denials() == all);
    if (buffer_size(&index) > 24) /* past its header */
        slice_copy(forged, index.storage + 24, buffer_size(&index) - 24);
    scratch_put(path.text, buffer_slice(&index));
    count_denials();
    unlinkat(scratch_directory(), path.text, 0);
}

/* The first byte says how the rest is stored: plain, packed, or as if it were packed. */
static void fuzz_one(struct slice input)
{
    static char packed[MIB];
    const unsigned form = input.size > 0 ? (uint8_t)input.data[0] % 3 : 0;
    const struct segment_name name = segment_name_for(1, form > 0);
    struct slice contents = slice_head(slice_skip(input, 1), MIB / 2);

    if (form == 1)
        contents = (struct slice){
            packed, ZSTD_compress(packed, sizeof(packed), contents.data, contents.size, 1)};
    scratch_put(name.text, contents);
    scratch_put(segment_name_for(1000000, false).text, SLICE("")); /* so that the first is closed */
    verify();
    check_index(&name, contents);
    unlinkat(scratch_directory(), name.text, 0);
}
