#include "pkgcache/ecosystems/go/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "lib/base/digest.h"
#include "lib/base/text.h"

/* Go's own limit is 500 MiB, both for the zip and for its contents. */
#define MODULE_SIZE_MAX (512 * MIB)
#define LINES_MAX (32 * MIB)
#define READ_SIZE (64 * KIB)

/* An "h1" hash covers one line for each file, sorted by name: HEX, two spaces, NAME. */
int go_digest_mod(int file, struct checksums *sums)
{
    char line[128];

    (void)file;
    TEXT_FORMAT(line, "%s  go.mod\n", checksums_hex(sums, CHECKSUM_SHA256).text);

    const struct digest digest = digest_of(slice_of(line));
    checksums_set(sums, CHECKSUM_GO, SLICE_OF_OBJECT(digest));
    return 0;
}

static void release_zip(zip_t **zip)
{
    if (*zip)
        zip_discard(*zip);
}

static zip_t *open_zip(int file)
{
    struct stat info;

    if (fstat(file, &info) < 0 || (uint64_t)info.st_size > MODULE_SIZE_MAX)
        return NULL;

    const int copy = fcntl(file, F_DUPFD_CLOEXEC, 0); /* libzip closes it on success */
    zip_t *zip = copy < 0 ? NULL : zip_fdopen(copy, 0, NULL);
    if (!zip && copy >= 0)
        close(copy);
    return zip;
}

static bool hash_member(zip_t *zip, zip_uint64_t index, struct hasher *hasher, uint64_t *total)
{
    zip_file_t *member = zip_fopen_index(zip, index, 0);
    char piece[READ_SIZE];
    zip_int64_t got;

    if (!member)
        return false;
    while ((got = zip_fread(member, piece, sizeof(piece))) > 0 &&
           (*total += (size_t)got) <= MODULE_SIZE_MAX)
        hasher_add(hasher, (struct slice){piece, (size_t)got});
    zip_fclose(member);
    return got == 0;
}

/*
 * Appends one line for each file in the zip. Each line ends in a NUL. Go hashes a name's bytes as
 * they are, which libarchive cannot give, because it converts names to the locale's encoding.
 */
static int list_files(int file, struct hasher *hasher, struct buffer *lines)
{
    CLEANUP(release_zip) zip_t *zip = open_zip(file);
    uint64_t total = 0;

    if (!zip)
        return -EBADMSG;
    for (zip_uint64_t i = 0; i < (zip_uint64_t)zip_get_num_entries(zip, 0) && !lines->failed; i++) {
        const char *name = zip_get_name(zip, i, ZIP_FL_ENC_RAW);
        if (!name || strchr(name, '\n') || !hash_member(zip, i, hasher, &total))
            return -EBADMSG;

        const struct digest digest = hasher_finish(hasher);
        buffer_format(lines, "%s  %s%c", digest_format(&digest).text, name, '\0');
    }
    return lines->failed ? -EBADMSG : 0;
}

static int compare_names(const void *a, const void *b)
{
    const size_t skipped = 2 * sizeof(struct digest);
    return strcmp(*(const char *const *)a + skipped, *(const char *const *)b + skipped);
}

int go_digest_zip(int file, struct checksums *sums)
{
    CLEANUP(hasher_free) struct hasher *hasher = hasher_new();
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(LINES_MAX), pointers = lines;
    int status = hasher ? list_files(file, hasher, &lines) : -ENOMEM;

    for (struct slice rest = buffer_slice(&lines), line; slice_next(&rest, '\0', &line);)
        buffer_add(&pointers, SLICE_OF_OBJECT(line.data));
    if (status < 0 || pointers.failed || !pointers.storage)
        return -EBADMSG;

    const char **sorted = (void *)pointers.storage;
    const size_t count = buffer_size(&pointers) / sizeof(*sorted);
    qsort(sorted, count, sizeof(*sorted), compare_names);
    for (size_t i = 0; i < count; i++) {
        hasher_add(hasher, slice_of(sorted[i]));
        hasher_add(hasher, SLICE("\n"));
    }

    const struct digest digest = hasher_finish(hasher);
    checksums_set(sums, CHECKSUM_GO, SLICE_OF_OBJECT(digest));
    return 0;
}
