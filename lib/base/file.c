#include "lib/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

enum {
    REMOVE_DEPTH_MAX = 256,
    DESCRIPTORS_MAX = 1048576,
};

void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_duplicate(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    return copy < 0 ? errno_code() : copy;
}

bool fd_is_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int fd_set_blocking(int fd, bool blocking)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0 || fcntl(fd, F_SETFL, blocking ? flags & ~O_NONBLOCK : flags | O_NONBLOCK) < 0)
        return errno_code();
    return 0;
}

int fd_write_all(int fd, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR)
            return errno_code();
        if (written > 0)
            bytes = slice_skip(bytes, (size_t)written);
    }
    return 0;
}

int fd_read_all(int fd, struct buffer *contents)
{
    char block[16 * KIB];

    for (;;) {
        ssize_t got = read(fd, block, sizeof(block));
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return errno_code();
        if (got > 0)
            buffer_add(contents, (struct slice){block, (size_t)got});
        if (got > 0 && contents->sensitive)
            explicit_bzero(block, (size_t)got);
        if (contents->failed)
            return -EFBIG;
    }
}

uint64_t fd_read_counter(int fd, const char *key)
{
    char text[4 * KIB];
    const ssize_t got = pread(fd, text, sizeof(text), 0);
    uint64_t number = 0;

    for (struct slice rest = {text, (size_t)MAX(got, 0)}, line; slice_next(&rest, '\n', &line);)
        if (slice_strip_prefix(&line, key) && slice_next_word(&line, &rest))
            return slice_to_number(rest, 10, UINT64_MAX, &number) == 0 ? number : 0;
    return 0;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    char piece[64 * KIB];

    while (start < end) {
        off_t reading = start, writing = start;
        ssize_t done = copy_file_range(from, &reading, to, &writing, (size_t)(end - start), 0);
        if (done < 0 &&
            (done = pread(from, piece, MIN(sizeof(piece), (size_t)(end - start)), start)) > 0)
            done = pwrite(to, piece, (size_t)done, start);
        if (done <= 0)
            return done < 0 ? errno_code() : -ENODATA;
        start += done;
    }
    return 0;
}

int fd_copy(int from, int to)
{
    const off_t size = lseek(from, 0, SEEK_END);
    int status = size < 0 || ftruncate(to, size) < 0 ? errno_code() : 0;

    for (off_t start, end = 0; status == 0 && end < size;) {
        if ((start = lseek(from, end, SEEK_DATA)) < 0 || (end = lseek(from, start, SEEK_HOLE)) < 0)
            return errno == ENXIO ? 0 : errno_code();
        status = copy_range(from, to, start, end);
    }
    return status;
}

size_t fd_raise_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, (rlim_t)DESCRIPTORS_MAX);
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

int file_seal(const char *label, struct slice contents)
{
    CLEANUP(fd_close) int fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return errno_code();

    int status = fd_write_all(fd, contents);
    if (status < 0)
        return status;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return errno_code();
    return fd_take(&fd);
}

int file_map(int fd, struct slice *mapping)
{
    struct stat info;

    if (fstat(fd, &info) < 0)
        return errno_code();

    size_t size = (size_t)info.st_size;
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        return errno_code();
    *mapping = (struct slice){data, size};
    return 0;
}

void file_unmap(struct slice *mapping)
{
    if (mapping->size > 0)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (struct slice){0};
}

int file_read(int directory, const char *path, struct buffer *contents)
{
    CLEANUP(fd_close) int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? errno_code() : fd_read_all(fd, contents);
}

int file_write(int directory, const char *path, struct slice contents, mode_t mode)
{
    CLEANUP(fd_close)
    int fd = openat(directory, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, mode);
    return fd < 0 ? errno_code() : fd_write_all(fd, contents);
}

int file_find_program(const char *name, char *path, size_t size)
{
    const char *lists[] = {getenv("PATH"), "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"};

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        struct slice rest = slice_of(lists[i]), directory;
        while (slice_next(&rest, ':', &directory))
            if (slice_starts_with(directory, "/") &&
                text_format(path, size, "%.*s/%s", SLICE_ARGS(directory), name) &&
                access(path, X_OK) == 0)
                return 0;
    }
    return -ENOENT;
}

int directory_open(int parent, const char *path)
{
    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? errno_code() : fd;
}

int directory_make(int parent, const char *path, mode_t mode)
{
    char partial[PATH_MAX];

    if (!TEXT_COPY(partial, slice_of(path)))
        return -ENAMETOOLONG;
    for (size_t i = 1; path[0] != '\0' && path[i] != '\0'; i++) {
        if (path[i] != '/' || path[i + 1] == '\0')
            continue;
        partial[i] = '\0';
        if (mkdirat(parent, partial, 0755) < 0 && errno != EEXIST)
            return errno_code();
        partial[i] = '/';
    }
    if (mkdirat(parent, path, mode) < 0 && errno != EEXIST)
        return errno_code();
    return directory_open(parent, path);
}

static int remove_below(int parent, const char *name, unsigned depth)
{
    struct statx info;

    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return errno_code();

    CLEANUP(fd_close)
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, 0, &info) < 0)
        return errno_code();
    if (depth == REMOVE_DEPTH_MAX || (info.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return -EBUSY;

    CLEANUP(listing_free) struct directory_listing listing = {0};
    int status = directory_list(fd, "", &listing);
    for (size_t i = 0; status == 0 && i < listing.count; i++)
        status = remove_below(fd, listing.names[i], depth + 1);
    if (status == 0 && unlinkat(parent, name, AT_REMOVEDIR) < 0)
        return errno_code();
    return status;
}

int directory_remove(int parent, const char *name)
{
    return remove_below(parent, name, 0);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int listing_add(struct directory_listing *listing, const char *name)
{
    /* The array doubles whenever its count is a power of two. */
    if ((listing->count & (listing->count - 1)) == 0) {
        char **names = reallocarray(listing->names, MAX(2 * listing->count, 1U), sizeof(char *));
        if (!names)
            return -ENOMEM;
        listing->names = names;
    }
    listing->names[listing->count] = strdup(name);
    if (!listing->names[listing->count])
        return -ENOMEM;
    listing->count++;
    return 0;
}

int directory_list(int directory, const char *suffix, struct directory_listing *listing)
{
    struct directory_listing found = {0};
    int fd = directory_open(directory, ".");
    if (fd < 0)
        return fd;

    DIR *stream = fdopendir(fd);
    if (!stream) {
        fd_close(&fd);
        return errno_code();
    }
    int status = 0;
    while (status == 0) {
        errno = 0;

        const struct dirent *entry = readdir(stream);
        if (!entry) {
            status = -errno;
            break;
        }

        struct slice name = slice_of(entry->d_name);
        if (!slice_is(name, ".") && !slice_is(name, "..") && slice_ends_with(name, suffix))
            status = listing_add(&found, entry->d_name);
    }
    closedir(stream);
    if (status < 0) {
        listing_free(&found);
        return status;
    }
    if (found.count > 1)
        qsort(found.names, found.count, sizeof(char *), compare_names);
    *listing = found;
    return 0;
}

void listing_free(struct directory_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
    *listing = (struct directory_listing){0};
}

bool file_has_changed(const char *path, struct stat *seen)
{
    const struct stat before = *seen;

    if (stat(path, seen) < 0)
        *seen = (struct stat){0};
    return before.st_dev != seen->st_dev || before.st_ino != seen->st_ino ||
           before.st_size != seen->st_size || before.st_ctim.tv_sec != seen->st_ctim.tv_sec ||
           before.st_ctim.tv_nsec != seen->st_ctim.tv_nsec;
}
