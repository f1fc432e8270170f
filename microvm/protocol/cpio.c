#include "microvm/protocol/cpio.h"

static void align(struct buffer *archive)
{
    buffer_add_integer(archive, 0, -buffer_size(archive) % 4);
}

void cpio_add(struct buffer *archive, const char *path, mode_t mode, struct slice contents)
{
    struct slice name = {path, strlen(path) + 1};
    /* Inode, mode, owner, group, links, time, size, two devices, the name's size, checksum. */
    const size_t fields[] = {0, mode, 0, 0, 1, 0, contents.size, 0, 0, 0, 0, name.size, 0};

    buffer_add_text(archive, "070701");
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        buffer_format(archive, "%08zx", fields[i]);
    buffer_add(archive, name);
    align(archive);
    buffer_add(archive, contents);
    align(archive);
}

void cpio_finish(struct buffer *archive)
{
    cpio_add(archive, "TRAILER!!!", 0, (struct slice){0});
}
