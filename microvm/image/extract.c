#include "microvm/image/extract.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <sys/capability.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/files/path.h"

#define UNPACKED_SIZE_MAX (64 * GIB)
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    ENTRIES_MAX = 4000000,
    FD_ERROR_TEXT = 1,
};

typedef int entry_handler(struct archive *reader, struct archive_entry *entry, struct archive *disk,
                          struct error *error);

static int fail_with_archive_error(struct archive *archive, const char *path, struct error *error)
{
    const char *cause = archive_error_string(archive);
    return FAIL(error, -EINVAL, "cannot unpack %.300s: %s", path,
                cause ? cause : "it is cut short");
}

static struct slice path_of(struct archive_entry *entry)
{
    struct slice path = slice_of(archive_entry_pathname(entry));

    while (slice_strip_prefix(&path, "./") || slice_strip_prefix(&path, "/") ||
           slice_strip_suffix(&path, "/"))
        continue;
    return path;
}

static int apply_whiteout(struct archive *reader, struct archive_entry *entry, struct archive *disk,
                          struct error *error)
{
    CLEANUP(listing_free) struct directory_listing listing = {0};
    struct slice name = path_last(path_of(entry));
    char path[PATH_MAX];
    int status = 0;

    (void)reader, (void)disk;
    TEXT_FORMAT(path, "/%.*s", SLICE_ARGS(path_parent(path_of(entry))));

    CLEANUP(fd_close)
    int parent = slice_starts_with(name, WHITEOUT) ? directory_open(AT_FDCWD, path) : -1;
    if (parent >= 0 && slice_is(name, OPAQUE))
        status = directory_list(parent, "", &listing);
    else if (parent >= 0 && slice_strip_prefix(&name, WHITEOUT) && path_is_plain(name) &&
             TEXT_COPY(path, name))
        status = directory_remove(parent, path);
    for (size_t i = 0; status == 0 && i < listing.count; i++)
        status = directory_remove(parent, listing.names[i]);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot remove %.300s", path) : 0;
}

/*
 * Keeps a file's capabilities and its user attributes. The others, such as SELinux labels and
 * overlayfs's marks, describe the host that built the image.
 */
static void filter_attributes(struct archive_entry *entry)
{
    struct archive_entry *original =
        archive_entry_xattr_count(entry) > 0 ? archive_entry_clone(entry) : NULL;
    const void *value;
    const char *name;
    size_t size;

    archive_entry_xattr_clear(entry);
    if (!original)
        return;
    archive_entry_xattr_reset(original);
    while (archive_entry_xattr_next(original, &name, &value, &size) == ARCHIVE_OK)
        if (strcmp(name, "security.capability") == 0 ||
            (slice_starts_with(slice_of(name), "user.") &&
             !slice_starts_with(slice_of(name), "user.overlay.") &&
             archive_entry_filetype(entry) != AE_IFLNK))
            archive_entry_xattr_add_entry(entry, name, value, size);
    archive_entry_free(original);
}

/* Skips device nodes, because a guest gets its devices from its own kernel. */
static int write_entry(struct archive *reader, struct archive_entry *entry, struct archive *disk,
                       struct error *error)
{
    const mode_t type = archive_entry_filetype(entry);
    char path[PATH_MAX];

    if (type == AE_IFCHR || type == AE_IFBLK || type == AE_IFSOCK ||
        slice_starts_with(path_last(path_of(entry)), WHITEOUT))
        return 0;
    if (type != AE_IFDIR && path_is_plain(path_of(entry)) && TEXT_COPY(path, path_of(entry)))
        ignore_result(directory_remove(AT_FDCWD, path));
    filter_attributes(entry);
    return archive_read_extract2(reader, entry, disk) < ARCHIVE_OK
               ? fail_with_archive_error(reader, archive_entry_pathname(entry), error)
               : 0;
}

/* Runs in the child, which need not free memory. */
static int for_each_entry(entry_handler *handle, struct error *error)
{
    struct archive *reader = archive_read_new(), *disk = archive_write_disk_new();
    struct archive_entry *entry;
    uint64_t count = 0, size = 0;
    int found;

    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_tar(reader);
    archive_write_disk_set_options(disk, ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM |
                                             ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR |
                                             ARCHIVE_EXTRACT_SECURE_NODOTDOT);
    if (archive_read_open_fd(reader, STDIN_FILENO, MIB) != ARCHIVE_OK)
        return fail_with_archive_error(reader, "it as a tar archive", error);
    while ((found = archive_read_next_header(reader, &entry)) == ARCHIVE_OK ||
           found == ARCHIVE_WARN) {
        size += MIN((uint64_t)archive_entry_size(entry), UNPACKED_SIZE_MAX);
        if (++count > ENTRIES_MAX || size >= UNPACKED_SIZE_MAX)
            return FAIL(error, -EFBIG, "an image may have up to 64 GiB, in %d files", ENTRIES_MAX);
        if (handle(reader, entry, disk, error) < 0)
            return -EINVAL;
    }
    if (found != ARCHIVE_EOF)
        return fail_with_archive_error(reader, "the archive", error);
    return archive_write_close(disk) < ARCHIVE_OK
               ? fail_with_archive_error(disk, "its directories", error)
               : 0;
}

static int confine_to(const char *directory, struct error *error)
{
    cap_t kept = cap_from_text("cap_chown,cap_dac_override,cap_fowner,cap_fsetid,cap_setfcap=ep");

    setlocale(LC_CTYPE, "C.UTF-8");
    if (close_range(3, ~0U, 0) < 0 || chroot(directory) < 0 || chdir("/") < 0 || !kept ||
        cap_set_proc(kept) < 0)
        return FAIL_ERRNO(error, "cannot lock the unpacker in");
    return 0;
}

static _Noreturn void unpack(const char *directory, bool is_layer)
{
    struct error error;
    int status = confine_to(directory, &error);

    if (status == 0 && is_layer && (status = for_each_entry(apply_whiteout, &error)) == 0)
        lseek(STDIN_FILENO, 0, SEEK_SET);
    if (status == 0)
        status = for_each_entry(write_entry, &error);
    if (status < 0)
        ignore_result(fd_write_all(FD_ERROR_TEXT, slice_of(error.text)));
    _exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int extract_archive(int archive, const char *directory, bool is_layer, struct error *error)
{
    CLEANUP(buffer_free) struct buffer error_text = BUFFER_UP_TO(sizeof(struct error));
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot start the unpacker");

    const pid_t child = fork();
    if (child == 0 && dup2(archive, STDIN_FILENO) >= 0 && dup2(ends[1], FD_ERROR_TEXT) >= 0)
        unpack(directory, is_layer);
    if (child == 0)
        _exit(EXIT_FAILURE);
    fd_close(&ends[1]);
    ignore_result(fd_read_all(ends[0], &error_text));
    fd_close(&ends[0]);
    if (child > 0 && process_wait(child) == 0)
        return 0;
    text_copy_printable(error->text, sizeof(error->text),
                        buffer_size(&error_text) ? buffer_slice(&error_text)
                                                 : SLICE("the unpacker failed"));
    return -EINVAL;
}
