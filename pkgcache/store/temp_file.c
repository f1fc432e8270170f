#include "pkgcache/store/temp_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"

int draft_open(struct draft *draft, const struct store *store, unsigned kinds)
{
    *draft = (struct draft){.promises = &store->promises, .directory = store->directory};
    TEXT_FORMAT(draft->name, "%016" PRIx64 DRAFT_SUFFIX, random_number());
    draft->fd =
        openat(draft->directory, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    return draft->fd < 0 ? errno_code()
                         : summer_start(&draft->summer, kinds | CHECKSUM_BIT(SHA256));
}

int draft_write(struct draft *draft, struct slice bytes)
{
    const struct disk_space space = promises_measure_rest(draft->promises, draft->fd);
    const bool fits = draft->object.size + bytes.size <= space_share(&space, draft->object.size);
    const int status = fits ? fd_write_all(draft->fd, bytes) : -ENOSPC;

    if (status == 0) {
        summer_add(&draft->summer, bytes);
        draft->object.size += bytes.size;
    }
    return status;
}

void draft_finish(struct draft *draft)
{
    summer_finish(&draft->summer, &draft->checksums);
    slice_copy(checksums_get(&draft->checksums, CHECKSUM_SHA256), &draft->object.digest,
               sizeof(draft->object.digest));
}

int draft_sync(const struct draft *draft)
{
    return fdatasync(draft->fd) < 0 ? errno_code() : 0;
}

int draft_read(const struct draft *draft)
{
    int fd = openat(draft->directory, draft->name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno_code() : fd;
}

int draft_commit(struct draft *draft, struct store *store)
{
    return store_adopt(store, &draft->object, draft->name);
}

void draft_close(struct draft *draft)
{
    if (!draft->name[0])
        return;
    unlinkat(draft->directory, draft->name, 0);
    draft->name[0] = '\0';
    fd_close(&draft->fd);
    summer_free(&draft->summer);
}
