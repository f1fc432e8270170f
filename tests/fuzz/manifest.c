/* A record of a guest's manifest: one that is taken has a plain path, and reads back the same. */
#include "lib/files/manifest.h"

#include "lib/files/held.h"
#include "lib/files/path.h"
#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer written = BUFFER_UP_TO(MIB);
    struct manifest_record record, again;
    struct slice directory;

    if (manifest_parse(input, &record) < 0 || record.kind == MANIFEST_END)
        return;
    INVARIANT(path_is_plain(record.path) && record.mode <= 0777);
    manifest_write(&record, &written);
    INVARIANT(
        manifest_parse(slice_head(buffer_slice(&written), buffer_size(&written) - 1), &again) == 0);
    INVARIANT(slice_equal(record.path, again.path) &&
              manifest_record_hash(&record) == manifest_record_hash(&again));
    INVARIANT(!held_file_reason(record.path, false) || held_file_reason(record.path, true));
    INVARIANT(!held_file_in_bare_repository(record.path, &directory) ||
              path_is_within(record.path, directory));
}
