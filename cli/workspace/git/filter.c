#include "cli/workspace/git/filter.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

#define UNFILTERED "scratch/unfiltered"
#define ATTRIBUTES "scratch/attributes"
#define SMUDGED "scratch/smudged"
#define GIT_CRYPT_MAGIC "\0GITCRYPT\0"

int filter_is_in_use(const struct git_repository *repository, struct error *error)
{
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(PATH_LIST_MAX);

    if (!repository_has_filter_drivers(repository))
        return 0;

    const int status = git_run(
        &repository->host,
        GIT("ls-files", "-z", "--", ".", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)"),
        &paths, error);
    return status < 0 ? status : buffer_size(&paths) > 0;
}

/* For each path, git prints the path, the word "filter" and the value. */
int filter_find(const struct git_context *git, struct slice paths, bool cached, json_t *filters,
                struct error *error)
{
    CLEANUP(buffer_free) struct buffer answer = BUFFER_UP_TO(2 * PATH_LIST_MAX);
    const int status = git_run(git,
                               GIT_WITH_INPUT(paths, "check-attr", "-z", "--stdin",
                                              cached ? "--cached" : "--no-cached", "filter"),
                               &answer, error);
    struct slice rest = buffer_slice(&answer), path, name, value;

    while (slice_next(&rest, '\0', &path) && slice_next(&rest, '\0', &name) &&
           slice_next(&rest, '\0', &value))
        if (!slice_is(value, "unspecified") && !slice_is(value, "unset") &&
            !slice_is(value, "set") && slice_is_alphanumeric_or(value, "._-"))
            map_put(filters, path, json_bytes(value));
    return status;
}

/* A blob that the host already has is in clean form, and cleaning it again could corrupt it. */
static bool host_has(const struct git_repository *repository, const struct git_oid *blob)
{
    return git_run(&repository->host, GIT("cat-file", "-e", blob->text), NULL,
                   &(struct error){0}) == 0;
}

static bool is_encrypted(int file)
{
    char start[sizeof(GIT_CRYPT_MAGIC) - 1];

    return pread(file, start, sizeof(start), 0) == sizeof(start) &&
           memcmp(start, GIT_CRYPT_MAGIC, sizeof(start)) == 0;
}

/* The host's attributes take precedence. If they name no filter, the guest's `filter` is used. */
int filter_clean(const struct git_repository *repository, const char *filter, struct slice path,
                 struct git_oid *blob, struct error *error)
{
    const struct host_folder *folder = repository->folder;
    struct git_call extract = GIT("cat-file", "blob", blob->text);
    char attributes[KIB], setting[PATH_MAX + 32], path_flag[PATH_MAX + 8];

    if (host_has(repository, blob))
        return 0;

    CLEANUP(fd_close) int contents = extract.output = folder_create_file(folder, UNFILTERED, error);
    TEXT_FORMAT(attributes, "* filter=%s\n", filter);
    if (contents < 0 || git_run(&repository->store, extract, NULL, error) < 0 ||
        folder_write(folder, ATTRIBUTES, slice_of(attributes), error) < 0)
        return -EIO;
    if (is_encrypted(contents))
        return 0;
    TEXT_FORMAT(setting, "core.attributesFile=%s", folder_locate(folder, ATTRIBUTES).text);
    TEXT_FORMAT(path_flag, "--path=%.*s", SLICE_ARGS(path));
    /* Without `required`, git would keep the unfiltered contents if the filter failed. */
    TEXT_FORMAT(attributes, "filter.%s.required=true", filter);

    const struct path_buffer file = folder_locate(folder, UNFILTERED);
    if (git_get_oid(&repository->host_with_store,
                    GIT("-c", setting, "-c", attributes, "hash-object", "-w", path_flag, file.text),
                    blob, error) < 0)
        return FAIL_CONTEXT(error, -EIO, "cannot pass %.*s through its filter", SLICE_ARGS(path));
    return 0;
}

int filter_smudge(const struct git_repository *repository, struct slice path, const char *file,
                  struct error *error)
{
    const struct host_folder *folder = repository->folder;
    const struct path_buffer absolute = folder_locate(folder, file);
    char path_flag[PATH_MAX + 8];
    struct stat info;
    struct git_oid blob;

    if (git_get_oid(&repository->host, GIT("hash-object", "--no-filters", absolute.text), &blob,
                    error) < 0)
        return -EIO;
    if (!host_has(repository, &blob) ||
        fstatat(folder->state, file, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    TEXT_FORMAT(path_flag, "--path=%.*s", SLICE_ARGS(path));

    struct git_call smudge = GIT("cat-file", "--filters", path_flag, blob.text);
    CLEANUP(fd_close) int smudged = smudge.output = folder_create_file(folder, SMUDGED, error);
    if (smudged < 0)
        return smudged;
    /* git-lfs fails if it has not downloaded the file. The pointer file then stays. */
    if (git_run(&repository->host, smudge, NULL, &(struct error){0}) < 0)
        return 0;
    if (fchmod(smudged, info.st_mode & 0777) < 0 ||
        renameat(folder->state, SMUDGED, folder->state, file) < 0)
        return FAIL_ERRNO(error, "cannot write %s", absolute.text);
    return 0;
}
