#include "control/storage/images.h"

#include "control/storage/storage.h"
#include "control/vm/vm.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define IMAGE_JSON_MAX (16 * MIB)

json_t *images_read(struct control *control, const char *directory, const char *file)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(IMAGE_JSON_MAX);
    char path[256];

    if (strchr(directory, '/') || !TEXT_FORMAT(path, "%s/%s", directory, file) ||
        file_read(control->worker.shared, path, &text) < 0)
        return NULL;
    return json_parse(buffer_slice(&text), NULL);
}

static bool has_digest(struct control *control, const char *directory, const char *digest)
{
    CLEANUP(json_release) json_t *manifest = images_read(control, directory, IMAGE_MANIFEST);
    return manifest && strcmp(json_text(manifest, "digest"), digest) == 0;
}

bool images_locate(struct control *control, const char *name, const char *digest, char *directory,
                   size_t size)
{
    return (text_copy(directory, size, slice_of(name)) && has_digest(control, directory, digest)) ||
           (text_format(directory, size, ".%s", digest) && has_digest(control, directory, digest));
}

json_t *images_list_needed(struct control *control)
{
    CLEANUP(json_release) json_t *snapshots = storage_list(control, STORAGE_SNAPSHOT, NULL);
    json_t *needed = json_object();
    const json_t *snapshot;
    size_t i;

    json_array_foreach(snapshots, i, snapshot)
        json_object_set_new(needed, json_text(snapshot, "digest"), json_true());
    SANDBOXES_EACH(link, control)
        if (sandbox_of(link)->vm && !sandbox_of(link)->is_spare)
            json_object_set_new(needed, json_text(sandbox_of(link)->vm->facts, "digest"),
                                json_true());
    return needed;
}
