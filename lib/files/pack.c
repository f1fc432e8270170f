#include "lib/files/pack.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

#define CHUNK_SIZE (256 * KIB)
#define SORTED_SIZE_MAX (256 * MIB) /* limits the array of slices in walk_paths() */

struct tree_walk {
    file_visitor *visit;
    void *context;
    struct error *error;
    char path[PATH_MAX];
    int parent; /* walk_paths() only: the last parent opened, or a negative errno */
    struct slice parent_path;
};

/* A file that disappears during the walk is skipped. */
static int walk_from(struct tree_walk *walk, int parent, const char *name, unsigned depth)
{
    struct walk_entry file = {parent, name, walk->path, {0}};
    const size_t length = strlen(walk->path);

    if (fstatat(parent, name, &file.info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : FAIL_ERRNO(walk->error, "cannot read %s", walk->path);

    int status = walk->visit(walk->context, &file, walk->error);
    if (status < 0 || !S_ISDIR(file.info.st_mode))
        return status;

    CLEANUP(fd_close) int directory = path_open(parent, slice_of(name), O_RDONLY | O_DIRECTORY, 0);
    CLEANUP(listing_free) struct directory_listing listing = {0};
    if (directory < 0 || (status = directory_list(directory, "", &listing)) < 0)
        return FAIL_CAUSE(walk->error, MIN(directory, status), "cannot list %s", walk->path);
    for (size_t i = 0; status == 0 && i < listing.count; i++) {
        if (depth + 1 == PATH_DEPTH_MAX ||
            !text_format(walk->path + length, PATH_MAX - length, "%s%s", length ? "/" : "",
                         listing.names[i]))
            return FAIL(walk->error, -ENAMETOOLONG, "%.200s... is too deep", walk->path);
        status = walk_from(walk, directory, listing.names[i], depth + 1);
    }
    return status;
}

int walk_tree(const char *root, file_visitor *visit, void *context, struct error *error)
{
    struct tree_walk walk = {visit, context, error, .parent = -1};
    struct slice trimmed = slice_of(root);
    char real[PATH_MAX];

    while (slice_strip_suffix(&trimmed, "/"))
        continue;
    if (path_is_plain(path_last(trimmed)))
        TEXT_COPY(walk.path, path_last(trimmed));
    if (!realpath(root, real))
        return FAIL_ERRNO(error, "cannot read %s", root);

    char *slash = strrchr(real, '/');
    *slash = '\0';

    CLEANUP(fd_close) int parent = open(real[0] ? real : "/", O_PATH | O_CLOEXEC);
    return parent < 0 ? FAIL_ERRNO(error, "cannot read %s", root)
                      : walk_from(&walk, parent, slash[1] ? slash + 1 : ".", 0);
}

static int compare_paths(const void *a, const void *b)
{
    return path_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static int open_parent(struct tree_walk *walk, int directory, struct slice path)
{
    if (walk->parent < 0 || !slice_equal(walk->parent_path, path_parent(path))) {
        fd_close(&walk->parent);
        walk->parent_path = path_parent(path);
        walk->parent = path_open(directory, walk->parent_path, O_PATH | O_DIRECTORY, 0);
    }
    return walk->parent;
}

/*
 * Visits the parents that have not been visited yet, then `path`. `walk->path` is the last path
 * visited.
 */
static int visit_with_parents(struct tree_walk *walk, int directory, struct slice path)
{
    char name[NAME_MAX + 1];
    struct walk_entry file = {-1, name, walk->path, {0}};

    if (path_is_within(slice_of(walk->path), path))
        return 0;
    TEXT_COPY(name, path_last(path));

    int status = open_parent(walk, directory, path);
    if (status >= 0 && fstatat(walk->parent, name, &file.info, AT_SYMLINK_NOFOLLOW) < 0)
        status = errno_code();
    if (status == -ENOENT || status == -ENOTDIR || status == -ELOOP)
        return 0;
    if (status < 0)
        return FAIL_CAUSE(walk->error, status, "cannot read %.*s", SLICE_ARGS(path));
    if ((status = visit_with_parents(walk, directory, path_parent(path))) < 0)
        return status;
    file.parent = open_parent(walk, directory, path);
    TEXT_COPY(walk->path, path);
    return walk->visit(walk->context, &file, walk->error);
}

int walk_paths(int directory, struct slice paths, file_visitor *visit, void *context,
               struct error *error)
{
    CLEANUP(buffer_free) struct buffer sorted = BUFFER_UP_TO(SORTED_SIZE_MAX);
    struct tree_walk walk = {visit, context, error, .parent = -1};
    bool is_sorted = true;
    int status = 0;

    for (struct slice path, last = {0}; slice_next(&paths, '\0', &path); last = path) {
        is_sorted &= path_compare(last, path) <= 0;
        if (!path_is_plain(path))
            return FAIL(error, -EINVAL, "'%.*s' is not a plain, relative path",
                        SLICE_ARGS(slice_head(path, 200)));
        buffer_add(&sorted, SLICE_OF_OBJECT(path));
    }
    if (sorted.failed)
        return FAIL_MEMORY(error);

    struct slice *all = (void *)sorted.storage;
    const size_t count = buffer_size(&sorted) / sizeof(*all);
    if (count > 0 && !is_sorted)
        qsort(all, count, sizeof(*all), compare_paths);
    for (size_t i = 0; status == 0 && i < count; i++)
        status = visit_with_parents(&walk, directory, all[i]);
    fd_close(&walk.parent);
    return status;
}

static int flush(struct tar_packer *packer, size_t size_min, struct error *error)
{
    if (packer->unwritten.failed)
        return FAIL_MEMORY(error);
    if (buffer_size(&packer->unwritten) < size_min)
        return 0;

    int status = (packer->write ? packer->write : fd_write_all)(packer->out,
                                                                buffer_slice(&packer->unwritten));
    buffer_clear(&packer->unwritten);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write the archive") : 0;
}

static int pack_contents(struct tar_packer *packer, const struct walk_entry *file,
                         struct error *error)
{
    CLEANUP(fd_close) int fd = path_open(file->parent, slice_of(file->name), O_NONBLOCK, 0);
    int status = fd < 0 ? FAIL_CAUSE(error, fd, "cannot read %s", file->path) : 0;

    for (uint64_t left = (uint64_t)file->info.st_size; status == 0 && left > 0;) {
        char *space = buffer_reserve(&packer->unwritten, CHUNK_SIZE);
        const ssize_t got = space ? read(fd, space, MIN(left, CHUNK_SIZE)) : -1;
        if (got <= 0)
            return got < 0 ? FAIL_ERRNO(error, "cannot read %s", file->path)
                           : FAIL(error, -EBUSY, "%s shrank while it was being read", file->path);
        if (packer->observe)
            packer->observe(packer->observer, (struct slice){space, (size_t)got});
        buffer_commit(&packer->unwritten, (size_t)got);
        left -= (size_t)got;
        status = flush(packer, CHUNK_SIZE, error);
    }
    tar_write_padding((uint64_t)file->info.st_size, &packer->unwritten);
    return status;
}

static void write_header(struct tar_packer *packer, struct tar_entry *entry)
{
    TEXT_COPY(entry->comment, slice_of(packer->comment));
    tar_write_header(entry, &packer->unwritten);
}

static enum tar_kind kind_of_mode(mode_t mode)
{
    if (S_ISREG(mode))
        return TAR_FILE;
    if (S_ISDIR(mode))
        return TAR_DIRECTORY;
    return S_ISLNK(mode) ? TAR_SYMLINK : TAR_OTHER;
}

int pack_file(void *context, const struct walk_entry *file, struct error *error)
{
    struct tar_packer *packer = context;
    const mode_t mode = file->info.st_mode;
    struct tar_entry entry = {
        .kind = kind_of_mode(mode),
        .mode = mode,
        .size = S_ISREG(mode) ? (uint64_t)file->info.st_size : 0,
        .modified = (uint64_t)MAX(file->info.st_mtime, 0),
    };

    TEXT_COPY(entry.path, slice_of(file->path));
    if (S_ISLNK(mode) && readlinkat(file->parent, file->name, entry.target, PATH_MAX - 1) < 0)
        return FAIL_ERRNO(error, "cannot read %s", file->path);
    if (S_ISLNK(mode) && packer->observe)
        packer->observe(packer->observer, slice_of(entry.target));
    write_header(packer, &entry);
    return entry.size > 0 ? pack_contents(packer, file, error) : flush(packer, CHUNK_SIZE, error);
}

int pack_text(struct tar_packer *packer, const char *path, struct slice text, struct error *error)
{
    struct tar_entry entry = {TAR_FILE, 0644, text.size, .modified = (uint64_t)time(NULL)};

    TEXT_COPY(entry.path, slice_of(path));
    write_header(packer, &entry);
    buffer_add(&packer->unwritten, text);
    tar_write_padding(text.size, &packer->unwritten);
    return flush(packer, CHUNK_SIZE, error);
}

int pack_empty(struct tar_packer *packer, const char *path, enum tar_kind kind, struct error *error)
{
    struct tar_entry entry = {kind, .mode = 0755};

    TEXT_COPY(entry.path, slice_of(path));
    write_header(packer, &entry);
    return flush(packer, CHUNK_SIZE, error);
}

int pack_finish(struct tar_packer *packer, struct error *error)
{
    tar_write_end(&packer->unwritten);
    return flush(packer, 0, error);
}

void packer_free(struct tar_packer *packer)
{
    buffer_free(&packer->unwritten);
}
