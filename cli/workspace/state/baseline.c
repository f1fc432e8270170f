#include "cli/workspace/state/baseline.h"

#include <fcntl.h>

#include "lib/base/file.h"

/* This version number covers the whole of the folder's state directory. */
#define HEADER "postern baseline 1\n"
#define STREAM_BUFFER_SIZE (256 * KIB)

static FILE *open_stream(int fd, const char *mode)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, mode);

    if (file)
        setvbuf(file, NULL, _IOFBF, STREAM_BUFFER_SIZE);
    else
        fd_close(&fd);
    return file;
}

int baseline_open(struct baseline_reader *reader, const struct host_folder *folder,
                  const char *path, struct error *error)
{
    char header[sizeof(HEADER)] = "";

    reader->file = open_stream(path_open(folder->state, slice_of(path), O_RDONLY, 0), "r");
    if (!reader->file)
        return FAIL_ERRNO(error, "cannot read %s/%s", folder->state_path, path);
    if (fread(header, strlen(HEADER), 1, reader->file) != 1 || strcmp(header, HEADER) != 0)
        return FAIL(error, -EBADMSG, "%s/%s is damaged, or a newer Postern wrote it",
                    folder->state_path, path);
    return baseline_advance(reader, error);
}

int baseline_advance(struct baseline_reader *reader, struct error *error)
{
    struct baseline_entry *entry = &reader->entry;
    const size_t got = fread_unlocked(entry, 1, sizeof(*entry), reader->file);

    reader->has_entry = got > 0;
    if (got == 0 && !ferror(reader->file))
        return 0;
    if (got != sizeof(*entry) || entry->path_size >= sizeof(reader->path) ||
        fread_unlocked(reader->path, entry->path_size, 1, reader->file) != 1)
        return FAIL(error, -EBADMSG, "the list of what was lent is damaged");
    reader->path[entry->path_size] = '\0';
    return 0;
}

void baseline_close(struct baseline_reader *reader)
{
    if (reader->file)
        fclose(reader->file);
    reader->file = NULL;
}

int baseline_create(struct baseline_writer *writer, const struct host_folder *folder,
                    const char *path, struct error *error)
{
    const int fd = folder_create_file(folder, path, error);

    if (fd < 0)
        return fd;
    if (!(writer->file = open_stream(fd, "w")))
        return FAIL_MEMORY(error);
    fputs(HEADER, writer->file);
    return 0;
}

void baseline_write(struct baseline_writer *writer, struct slice path, struct baseline_entry entry)
{
    if (entry.kind == MANIFEST_ABSENT)
        return;
    entry.path_size = (uint16_t)path.size;
    fwrite_unlocked(&entry, sizeof(entry), 1, writer->file);
    fwrite_unlocked(path.data, path.size, 1, writer->file);
}

int baseline_finish(struct baseline_writer *writer, struct error *error)
{
    const int status = fflush(writer->file) != 0 || ferror(writer->file)
                           ? FAIL_ERRNO(error, "cannot write the list of what was lent")
                           : 0;

    baseline_close_writer(writer);
    return status;
}

void baseline_close_writer(struct baseline_writer *writer)
{
    if (writer->file)
        fclose(writer->file);
    writer->file = NULL;
}

static int compare_edits(const void *a, const void *b)
{
    return path_compare(((const struct baseline_edit *)a)->path,
                        ((const struct baseline_edit *)b)->path);
}

/* Copies the entries before `path`, and skips the entry for `path`. NULL copies all the rest. */
static int copy_up_to(struct baseline_reader *reader, struct baseline_writer *writer,
                      const struct slice *path, struct error *error)
{
    int status = 0;

    while (status == 0 && reader->has_entry) {
        const int order = path ? baseline_compare(reader, *path) : -1;
        if (order > 0)
            break;
        if (order < 0)
            baseline_write(writer, baseline_path(reader), reader->entry);
        status = baseline_advance(reader, error);
    }
    return status;
}

int baseline_rewrite(const struct host_folder *folder, const char *from, const char *to,
                     struct buffer *edits, struct error *error)
{
    CLEANUP(baseline_close) struct baseline_reader reader = {0};
    CLEANUP(baseline_close_writer) struct baseline_writer writer = {0};
    struct baseline_edit *all = (void *)edits->storage;
    const size_t count = buffer_size(edits) / sizeof(*all);
    int status = edits->failed ? FAIL_MEMORY(error) : baseline_open(&reader, folder, from, error);

    if (status == 0)
        status = baseline_create(&writer, folder, to, error);
    if (count > 0)
        qsort(all, count, sizeof(*all), compare_edits);
    for (size_t i = 0; status == 0 && i < count; i++) {
        status = copy_up_to(&reader, &writer, &all[i].path, error);
        if (i == 0 || !slice_equal(all[i].path, all[i - 1].path))
            baseline_write(&writer, all[i].path, all[i].entry);
    }
    if (status == 0)
        status = copy_up_to(&reader, &writer, NULL, error);
    return status < 0 ? status : baseline_finish(&writer, error);
}
