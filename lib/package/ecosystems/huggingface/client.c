/* models.lock, which has one NAME@COMMIT on each line. No client has a lockfile. */
#include "lib/package/client/client.h"
#include "lib/package/ecosystems/huggingface/layout.h"

static int read_models_lock(struct lockfile_reader *reader, struct slice text)
{
    for (struct slice line, name, commit; slice_next(&text, '\n', &line); reader->line++) {
        slice_cut(line, '#', &line, NULL);
        line = slice_trim(line);
        if (line.size == 0)
            continue;
        if (!slice_cut(line, '@', &name, &commit) || !hub_is_commit(commit))
            return FAIL_LOCKFILE(reader, "'%.*s' is not like OWNER/NAME@COMMIT, with all 40 digits",
                                 SLICE_ARGS(slice_head(line, 200)));
        if (lockfile_add_pin(reader, name, commit) < 0)
            return -EINVAL;
    }
    return 0;
}

static const struct lockfile_format lockfiles[] = {
    {"*models.lock", read_models_lock, "models.lock"},
    {0},
};

const struct package_client huggingface_client = {.lockfiles = lockfiles};
