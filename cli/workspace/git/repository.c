#include "cli/workspace/git/repository.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/workspace/base/local_file.h"
#include "cli/workspace/git/settings.h"
#include "lib/base/file.h"

enum {
    LOCK_WAIT_MS = 3000,
    LOCK_POLL_MS = 20,
};

#define SETTINGS_MAX (16 * MIB)

enum {
    GIT_FATAL = 128
};

static bool take_line(struct slice *rest, char *out, size_t size)
{
    struct slice line;

    return slice_next(rest, '\n', &line) && text_copy(out, size, line);
}

int repository_open(struct git_repository *repository, const struct host_folder *folder,
                    const char *directory, const char *path, struct error *error)
{
    CLEANUP(buffer_free) struct buffer answer = BUFFER_UP_TO(8 * PATH_MAX);
    struct git_call locate =
        GIT("rev-parse", "--path-format=absolute", "--show-toplevel", "--absolute-git-dir",
            "--git-common-dir", "--git-path", "objects", "--show-object-format");
    char top[PATH_MAX];

    *repository = (struct git_repository){folder, .settings = BUFFER_UP_TO(SETTINGS_MAX),
                                          .host = git_in_directory(folder, directory)};
    TEXT_COPY(repository->path, slice_of(path));
    locate.tolerated_status = GIT_FATAL;

    const int status = git_run(&repository->host, locate, &answer, error);
    if (status != 0)
        return MIN(status, 0);

    struct slice rest = buffer_slice(&answer);
    if (!take_line(&rest, top, PATH_MAX) ||
        !take_line(&rest, repository->git_directory, PATH_MAX) ||
        !take_line(&rest, repository->common_directory, PATH_MAX) ||
        !take_line(&rest, repository->objects, PATH_MAX) ||
        !take_line(&rest, repository->object_format, sizeof(repository->object_format)) ||
        rest.size > 0 || top[0] != '/' || strchr(directory, '\n'))
        return FAIL(error, -EINVAL,
                    "cannot use the repository at %s: git must be 2.31 or later, and the path may "
                    "hold no line break",
                    directory);
    if (!path_is_within(slice_of(directory), slice_of(top)))
        return 0;
    TEXT_COPY(repository->prefix, path_below(slice_of(directory), slice_of(top)));
    repository->host = git_in_directory(folder, top);
    return settings_read(&repository->host, &repository->settings, error) < 0 ? -EIO : 1;
}

int repository_open_in_folder(struct git_repository *repository, const struct host_folder *folder,
                              const char *path, struct error *error)
{
    const struct path_buffer dot_git = path_join(path, SLICE(".git"));

    if (path[0] && local_file_kind(folder->directory, slice_of(dot_git.text)) == MANIFEST_ABSENT)
        return 0;

    const int found = repository_open(repository, folder,
                                      path_join(folder->path, slice_of(path)).text, path, error);
    return found > 0 && path[0] && repository->prefix[0] ? 0 : found;
}

struct path_buffer repository_format_config(const char *object_format)
{
    return path_join(
        strcmp(object_format, "sha256") == 0 ? "[extensions]\n\tobjectformat = sha256\n" : "",
        SLICE(""));
}

/* The store needs the list of shallow commits too, or git would look for their missing parents. */
static int copy_shallow(const struct git_repository *repository, struct error *error)
{
    CLEANUP(buffer_free) struct buffer roots = BUFFER_UP_TO(PATH_LIST_MAX);
    const struct path_buffer copy = path_join(repository->store_path, SLICE("shallow"));

    folder_remove(repository->folder, copy.text);
    if (file_read(AT_FDCWD, path_join(repository->common_directory, SLICE("shallow")).text,
                  &roots) < 0)
        return 0;
    return folder_write(repository->folder, copy.text, buffer_slice(&roots), error);
}

int repository_open_store(struct git_repository *repository, const char *sandbox_id,
                          struct error *error)
{
    const struct host_folder *folder = repository->folder;
    const struct digest key = digest_of(slice_of(repository->path));

    TEXT_FORMAT(repository->store_path, "sandboxes/%s/%.16s.git", sandbox_id,
                digest_format(&key).text);
    if (git_make_bare(folder, repository->store_path,
                      repository_format_config(repository->object_format).text, &repository->store,
                      error) < 0 ||
        folder_write(folder,
                     path_join(repository->store_path, SLICE("objects/info/alternates")).text,
                     slice_of(repository->objects), error) < 0)
        return -EIO;
    repository->host_with_store = repository->host;
    TEXT_FORMAT(repository->host_with_store.objects, "%s/objects", repository->store.directory);
    return copy_shallow(repository, error);
}

void repository_release(struct git_repository *repository)
{
    buffer_free(&repository->settings);
}

/* A rebase or a bisection detaches HEAD, but its branch must still not be moved meanwhile. */
static void add_branches_in_use(const char *git_directory, json_t *branches)
{
    static const char *const files[] = {"rebase-merge/head-name", "rebase-apply/head-name",
                                        "BISECT_START"};

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(REF_NAME_MAX);
        if (file_read(AT_FDCWD, path_join(git_directory, slice_of(files[i])).text, &text) < 0)
            continue;

        struct slice branch = slice_trim(buffer_slice(&text));
        slice_strip_prefix(&branch, REFS_HEADS);
        map_put(branches, slice_of(path_join("refs/heads", branch).text), json_true());
    }
}

int repository_read_state(const struct git_repository *repository, struct git_state *state,
                          struct error *error)
{
    const struct path_buffer others = path_join(repository->common_directory, SLICE("worktrees"));
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, others.text);
    CLEANUP(listing_free) struct directory_listing names = {0};
    const int status = git_state_read(&repository->host, state, error);

    ignore_result(directory_list(directory, "", &names));
    add_branches_in_use(repository->common_directory, state->checked_out);
    for (size_t i = 0; i < names.count; i++)
        add_branches_in_use(path_join(others.text, slice_of(names.names[i])).text,
                            state->checked_out);
    TEXT_COPY(state->checkout.operation, slice_of(git_find_operation(repository->git_directory)));
    return status;
}

/* The copy keeps the index's mtime, which git uses to detect entries that may be stale. */
int repository_copy_index(const struct git_repository *repository, const char *copy,
                          struct git_oid *tree, struct error *error)
{
    const struct host_folder *folder = repository->folder;
    CLEANUP(fd_close) int from = directory_open(AT_FDCWD, repository->git_directory);
    CLEANUP(fd_close)
    int parent =
        folder_make_directory(folder, path_join("", path_parent(slice_of(copy))).text, error);

    if (parent < 0)
        return parent;
    folder_remove(folder, copy);

    const int status = local_file_copy((struct file_location){from, SLICE("index")},
                                       (struct file_location){folder->state, slice_of(copy)});
    if (status < 0 && status != -ENOENT)
        return FAIL_CAUSE(error, status, "cannot copy %s/index", repository->git_directory);
    return tree ? git_write_index_tree(&repository->host_with_store,
                                       folder_locate(folder, copy).text, tree, error)
                : 0;
}

bool repository_is_partial(const struct git_repository *repository)
{
    return settings_find(buffer_slice(&repository->settings),
                         "remote.*.promisor extensions.partialclone")
               .data != NULL;
}

bool repository_has_filter_drivers(const struct git_repository *repository)
{
    return settings_find(buffer_slice(&repository->settings), "filter.*.clean filter.*.process")
               .size > 0;
}

bool repository_to_folder(const struct git_repository *repository, struct slice path,
                          struct path_buffer *out)
{
    const struct slice prefix = slice_of(repository->prefix);

    if (!path_is_within(path, prefix) || path.size == prefix.size)
        return false;
    *out = path_join(repository->path, path_below(path, prefix));
    return true;
}

struct path_buffer repository_from_folder(const struct git_repository *repository,
                                          struct slice path)
{
    return path_join(repository->prefix, path_below(path, slice_of(repository->path)));
}

int repository_await_unlocked(const struct git_repository *repository, struct error *error)
{
    static const char *const locks[] = {"index.lock", "HEAD.lock"};
    unsigned waited_ms = 0;

    for (size_t i = 0; i < ARRAY_SIZE(locks); i++) {
        const struct path_buffer lock = path_join(repository->git_directory, slice_of(locks[i]));
        for (; access(lock.text, F_OK) == 0; waited_ms += LOCK_POLL_MS) {
            if (waited_ms >= LOCK_WAIT_MS)
                return FAIL(error, -EIO,
                            "%.600s exists; if no git is running there, delete it, and pull again",
                            lock.text);
            usleep(LOCK_POLL_MS * 1000);
        }
    }
    return 0;
}
