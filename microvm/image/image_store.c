#include "microvm/image/image_store.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/ipc/protocol/keeper.h"
#include "microvm/image/package_list.h"

enum {
    BLOCK_SIZE = 4096,
    INODE_SIZE = 256,
    SPARE_INODES = 1024,
    SPARE_BLOCKS = 8192,
};

static int measure_tree(uint64_t *inodes, uint64_t *blocks)
{
    char top[] = IMAGE_STORE_TREE;
    FTS *walk = fts_open((char *const[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

    if (!walk)
        return errno_code();
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS)
            continue;
        *inodes += 1;
        *blocks += (uint64_t)entry->fts_statp->st_size / BLOCK_SIZE + 1;
    }
    fts_close(walk);
    return 0;
}

static int write_root(struct error *error)
{
    const char *path = IMAGE_STORE_OUTPUT "/" IMAGE_ROOT;
    uint64_t inodes = SPARE_INODES, blocks = SPARE_BLOCKS;
    char inode_count[24], size[24];
    int status = measure_tree(&inodes, &blocks);

    if (status == 0)
        status = file_write(AT_FDCWD, path, (struct slice){0}, 0644);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot start the root file system");
    /* The extra tenth is for ext4's own tables. Unused blocks stay holes in the file. */
    blocks += blocks / 10 + inodes * INODE_SIZE / BLOCK_SIZE;
    TEXT_FORMAT(inode_count, "%ju", (uintmax_t)inodes);
    TEXT_FORMAT(size, "%juk", (uintmax_t)(blocks * BLOCK_SIZE / KIB));
    return process_run((const char *const[]){"mke2fs", "-q", "-t", "ext4", "-b", "4096", "-m", "0",
                                             "-O", "^has_journal,^resize_inode", "-N", inode_count,
                                             "-d", IMAGE_STORE_TREE, path, size, NULL},
                       error);
}

/* The image's digest covers the kernel, the modules and the root file system, in that order. */
static int compute_digest(struct digest *digest, uint64_t *size, struct error *error)
{
    static const char *const paths[] = {IMAGE_STORE_OUTPUT "/" IMAGE_KERNEL,
                                        IMAGE_STORE_OUTPUT "/" IMAGE_MODULES,
                                        IMAGE_STORE_OUTPUT "/" IMAGE_ROOT};
    CLEANUP(hasher_free) struct hasher *hasher = hasher_new();

    if (!hasher)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        CLEANUP(fd_close) int fd = open(paths[i], O_RDONLY | O_CLOEXEC);
        CLEANUP(file_unmap) struct slice contents = {0};
        int status = fd < 0 ? errno_code() : file_map(fd, &contents);
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot read %s", paths[i]);
        hasher_add(hasher, contents);
        *size += contents.size;
    }
    *digest = hasher_finish(hasher);
    return 0;
}

static int write_manifest(const char *name, json_t *manifest, struct error *error)
{
    CLEANUP(fd_close) int tree = directory_open(AT_FDCWD, IMAGE_STORE_TREE);
    CLEANUP(json_release) json_t *packages = package_list_read(tree);
    struct digest digest;
    uint64_t size = 0;

    if (compute_digest(&digest, &size, error) < 0)
        return -EIO;
    if (json_object_update_new(
            manifest, json_pack("{si ss ss sI ss+ sI}", "format", IMAGE_FORMAT_VERSION, "name",
                                name, "created", timestamp_format(clock_wall_us()).text, "size",
                                (json_int_t)size, "digest", "sha256:", digest_format(&digest).text,
                                "package_count", (json_int_t)json_array_size(packages))) < 0 ||
        json_dump_file(packages, IMAGE_STORE_OUTPUT "/" IMAGE_PACKAGES, JSON_COMPACT) < 0 ||
        json_dump_file(manifest, IMAGE_STORE_OUTPUT "/" IMAGE_MANIFEST, JSON_INDENT(2)) < 0)
        return FAIL_ERRNO(error, "cannot write " IMAGE_MANIFEST);
    return 0;
}

static int sync_output(void)
{
    CLEANUP(fd_close) int output = directory_open(AT_FDCWD, IMAGE_STORE_OUTPUT);
    CLEANUP(listing_free) struct directory_listing files = {0};
    int status = output < 0 ? output : directory_list(output, "", &files);

    for (size_t i = 0; status == 0 && i < files.count; i++) {
        CLEANUP(fd_close) int fd = openat(output, files.names[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            status = errno_code();
    }
    return status == 0 && fsync(output) < 0 ? errno_code() : status;
}

/*
 * Hard-links the image at `directory`, if there is one, into a directory that is named by its
 * digest. Snapshots of the image find it there.
 */
static int retire(const char *directory, struct error *error)
{
    static const char *const files[] = {IMAGE_KERNEL, IMAGE_MODULES, IMAGE_ROOT, IMAGE_MANIFEST};
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);
    CLEANUP(fd_close) int image = directory_open(AT_FDCWD, directory);
    CLEANUP(json_release)
    json_t *manifest =
        file_read(image, IMAGE_MANIFEST, &text) < 0 ? NULL : json_parse(buffer_slice(&text), NULL);
    char path[PATH_MAX];

    if (!json_text(manifest, "digest")[0])
        return 0;
    TEXT_FORMAT(path, "../.%s", json_text(manifest, "digest"));

    CLEANUP(fd_close) int retired = directory_make(AT_FDCWD, path, 0755);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (linkat(image, files[i], retired, files[i], 0) < 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot keep the earlier image for its snapshots");
    fsync(retired);
    return 0;
}

/* The exchange moves a replaced image into the work directory, which is removed after the job. */
int image_store_install(const char *name, json_t *manifest, struct error *error)
{
    char directory[PATH_MAX];

    TEXT_FORMAT(directory, "../%s", name);
    dprintf(STDOUT_FILENO, "writing the root file system\n");
    if (write_root(error) < 0 || write_manifest(name, manifest, error) < 0 ||
        retire(directory, error) < 0)
        return -EIO;

    const int status = sync_output();
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot write the image to the disk");
    if (renameat2(AT_FDCWD, IMAGE_STORE_OUTPUT, AT_FDCWD, directory,
                  access(directory, F_OK) == 0 ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
        return FAIL_ERRNO(error, "cannot put the image in place");
    return 0;
}

int image_store_remove(const char *name, struct error *error)
{
    char directory[PATH_MAX];

    TEXT_FORMAT(directory, "../%s", name);
    if (retire(directory, error) < 0)
        return -EIO;
    return rename(directory, IMAGE_STORE_TREE) < 0 && errno != ENOENT
               ? FAIL_ERRNO(error, "cannot remove the image")
               : 0;
}

void image_store_prune(const json_t *needed)
{
    CLEANUP(fd_close) int images = directory_open(AT_FDCWD, "..");
    CLEANUP(listing_free) struct directory_listing all = {0};

    ignore_result(directory_list(images, "", &all));
    for (size_t i = 0; i < all.count; i++)
        if (slice_starts_with(slice_of(all.names[i]), IMAGE_RETIRED) &&
            !json_object_get(needed, all.names[i] + 1))
            ignore_result(directory_remove(images, all.names[i]));
}
