#include "lib/files/manifest.h"

#include <errno.h>
#include <inttypes.h>

#include "lib/base/hash.h"
#include "lib/files/git_path.h"
#include "lib/files/path.h"

struct manifest_record manifest_record_from_stat(struct slice path, const struct stat *info)
{
    const uint64_t state[] = {
        info->st_mode,
        (uint64_t)info->st_size,
        (uint64_t)info->st_mtim.tv_sec,
        (uint64_t)info->st_mtim.tv_nsec,
        (uint64_t)info->st_ctim.tv_sec,
        (uint64_t)info->st_ctim.tv_nsec,
    };
    struct manifest_record record = {MANIFEST_OTHER, info->st_mode & 0777, .path = path};

    if (S_ISDIR(info->st_mode)) {
        record.kind = MANIFEST_DIRECTORY;
    } else if (S_ISREG(info->st_mode) || S_ISLNK(info->st_mode)) {
        record.kind = S_ISREG(info->st_mode) ? MANIFEST_FILE : MANIFEST_SYMLINK;
        record.size = (uint64_t)info->st_size;
        record.stamp = hash_stable(SLICE_OF_OBJECT(state), 0) | 1; /* 0 means "no file" */
    }
    return record;
}

uint64_t manifest_record_hash(const struct manifest_record *record)
{
    const enum git_path_kind part = git_path_classify(record->path);

    if (record->kind == MANIFEST_DIRECTORY || record->kind == MANIFEST_OTHER ||
        record->kind == MANIFEST_ABSENT || part == GIT_INDEX || part == GIT_SCRATCH)
        return 0;
    /*
     * Ignore a git object's stamp: its name fixes its contents, and git updates its mtime on reuse.
     */
    return hash_stable(record->path, part == GIT_OBJECT ? 1 : record->stamp + 1);
}

void manifest_write(const struct manifest_record *record, struct buffer *out)
{
    buffer_format(out, "%c %o %" PRIu64 " %" PRIx64 " ", record->kind, record->mode, record->size,
                  record->stamp);
    buffer_add(out, record->path);
    buffer_add_integer(out, 0, 1);
}

static bool take_number(struct slice *rest, unsigned base, uint64_t max, uint64_t *number)
{
    struct slice digits;

    return slice_cut(*rest, ' ', &digits, rest) && slice_to_number(digits, base, max, number) == 0;
}

int manifest_parse(struct slice text, struct manifest_record *record)
{
    struct slice kind;
    uint64_t mode, size, stamp;

    if (!slice_cut(text, ' ', &kind, &text) || kind.size != 1 || kind.data[0] == '\0' ||
        !strchr("fdlo?-=", kind.data[0]) || !take_number(&text, 8, 0777, &mode) ||
        !take_number(&text, 10, INT64_MAX, &size) || !take_number(&text, 16, UINT64_MAX, &stamp))
        return -EBADMSG;
    if (kind.data[0] == MANIFEST_END ? text.size > 0 : !path_is_plain(text))
        return -EBADMSG;
    *record = (struct manifest_record){kind.data[0], (unsigned)mode, size, stamp, text};
    return 0;
}
