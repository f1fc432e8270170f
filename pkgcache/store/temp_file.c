#include "pkgcache/store/temp_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"

int temp_file_open(struct temp_file *temp, const struct cache_store *store, unsigned kinds)
{
    *temp = (struct temp_file){.reservations = &store->reservations, .directory = store->directory};
    TEXT_FORMAT(temp->name, "%016" PRIx64 TEMP_FILE_SUFFIX, random_number());
    temp->fd = openat(temp->directory, temp->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    /* The lock keeps a new instance's pkgcache from taking the file for a leftover. */
    if (temp->fd < 0 || fcntl(temp->fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return errno_code();
    return multi_hasher_start(&temp->hasher, kinds | CHECKSUM_BIT(SHA256));
}

int temp_file_write(struct temp_file *temp, struct slice bytes)
{
    const struct disk_space space = reservations_measure_unreserved(temp->reservations, temp->fd);
    const bool fits = temp->object.size + bytes.size <= space_share(&space, temp->object.size);
    const int status = fits ? fd_write_all(temp->fd, bytes) : -ENOSPC;

    if (status == 0) {
        multi_hasher_add(&temp->hasher, bytes);
        temp->object.size += bytes.size;
    }
    return status;
}

void temp_file_finish(struct temp_file *temp)
{
    multi_hasher_finish(&temp->hasher, &temp->checksums);
    slice_copy(checksums_get(&temp->checksums, CHECKSUM_SHA256), &temp->object.digest,
               sizeof(temp->object.digest));
}

int temp_file_sync(const struct temp_file *temp)
{
    return fdatasync(temp->fd) < 0 ? errno_code() : 0;
}

int temp_file_open_to_read(const struct temp_file *temp)
{
    int fd = openat(temp->directory, temp->name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno_code() : fd;
}

int temp_file_commit(struct temp_file *temp, struct cache_store *store)
{
    return store_add_object(store, &temp->object, temp->name);
}

void temp_file_close(struct temp_file *temp)
{
    if (!temp->name[0])
        return;
    unlinkat(temp->directory, temp->name, 0);
    temp->name[0] = '\0';
    fd_close(&temp->fd);
    multi_hasher_free(&temp->hasher);
}
