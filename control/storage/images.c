#include "control/storage/images.h"

#include "lib/base/file.h"

#define IMAGE_JSON_MAX (16 * MIB)

json_t *images_read(struct control_process *process, const char *directory, const char *file)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(IMAGE_JSON_MAX);
    char path[256];

    if (strchr(directory, '/') || !TEXT_FORMAT(path, "%s/%s", directory, file) ||
        file_read(process->worker.shared, path, &text) < 0)
        return NULL;
    return json_parse(buffer_slice(&text), NULL);
}

json_t *images_read_manifest(struct control_process *process, const char *name)
{
    return image_name_is_valid(name) ? images_read(process, name, IMAGE_MANIFEST) : NULL;
}

static bool has_digest(struct control_process *process, const char *directory, const char *digest)
{
    CLEANUP(json_release) json_t *manifest = images_read(process, directory, IMAGE_MANIFEST);
    return manifest && strcmp(json_text(manifest, "digest"), digest) == 0;
}

bool images_locate(struct control_process *process, const char *name, const char *digest,
                   char *directory, size_t size)
{
    return (text_copy(directory, size, slice_of(name)) && has_digest(process, directory, digest)) ||
           (text_format(directory, size, ".%s", digest) && has_digest(process, directory, digest));
}
