#include "cli/workspace/workspace.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/workspace/git.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/pack.h"
#include "lib/files/path.h"

enum {
    NESTING_MAX = 8 /* of repositories */
};

struct sending {
    struct workspace *workspace;
    struct packer packer;
};

static json_t *stamp_of(const struct stat *facts)
{
    return S_ISDIR(facts->st_mode)
               ? json_string("directory")
               : json_sprintf("%o %jd %ju %jd.%ld", facts->st_mode, (intmax_t)facts->st_size,
                              (uintmax_t)facts->st_ino, (intmax_t)facts->st_ctim.tv_sec,
                              facts->st_ctim.tv_nsec);
}

json_t *workspace_stamp(const struct workspace *workspace, struct slice path)
{
    CLEANUP(fd_close) int file = path_open(workspace->directory, path, O_PATH | O_NOFOLLOW, 0);
    struct stat facts;

    return file >= 0 && fstat(file, &facts) == 0 ? stamp_of(&facts) : NULL;
}

/* git lists a repository within the folder as one entry, and has to be asked there again. */
static int choose_files(struct workspace *workspace, const char *below, unsigned nesting,
                        struct error *error)
{
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(WORKSPACE_PATHS_MAX);
    char path[PATH_MAX];
    int status = git_list_files(workspace, below, &paths, error);

    for (struct slice rest = buffer_slice(&paths), name;
         status == 0 && slice_next(&rest, '\0', &name);) {
        slice_strip_suffix(&name, "/");
        if (!TEXT_FORMAT(path, "%s%.*s/.git", below, SLICE_ARGS(name)) || !path_is_plain(name))
            continue;

        const struct slice own = path_parent(slice_of(path));
        CLEANUP(fd_close) int inner = path_open(workspace->directory, slice_of(path), O_PATH, 0);
        set_put(workspace->sent, own, json_null());
        path[own.size + 1] = '\0';
        if (inner >= 0 && nesting < NESTING_MAX &&
            (status = git_find_guarded(workspace, path, error)) == 0)
            status = choose_files(workspace, path, nesting + 1, error);
    }
    return status;
}

static int choose_history(void *workspace, const struct found_file *file, struct error *error)
{
    (void)error;
    if (git_is_history(slice_of(file->path)) || strcmp(file->path, ".git/info/exclude") == 0)
        set_put(((struct workspace *)workspace)->sent, slice_of(file->path), json_null());
    return 0;
}

int workspace_open(struct workspace *workspace, const char *path, struct error *error)
{
    char repository[PATH_MAX + 8];

    if (!realpath(path, workspace->path) ||
        (workspace->directory = directory_open(AT_FDCWD, path)) < 0)
        return FAIL(error, -EINVAL, "--workspace: cannot open the directory %s: %s", path,
                    strerror(errno));
    workspace->sent = json_object();
    workspace->guarded = json_object();
    TEXT_FORMAT(repository, "%s/.git", workspace->path);
    if (git_examine(workspace, error) < 0 || choose_files(workspace, "", 0, error) < 0)
        return -EINVAL;
    return workspace->has_repository ? walk_tree(repository, choose_history, workspace, error) : 0;
}

static int send_file(void *context, const struct found_file *file, struct error *error)
{
    struct sending *sending = context;
    const mode_t mode = file->facts.st_mode;

    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        return 0;
    set_put(sending->workspace->sent, slice_of(file->path), stamp_of(&file->facts));
    return pack_file(&sending->packer, file, error);
}

static int pack_all(struct workspace *workspace, int archive, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer paths = BUFFER_UP_TO(WORKSPACE_PATHS_MAX), config = BUFFER_UP_TO(MIB / 2);
    struct sending sending = {workspace, PACKER_TO(archive)};

    set_write_paths(workspace->sent, &paths);
    json_object_clear(workspace->sent);

    int status = paths.failed ? FAIL_MEMORY(error)
                              : walk_chosen(workspace->directory, buffer_slice(&paths), send_file,
                                            &sending, error);
    if (status == 0 && workspace->has_repository &&
        (status = git_write_config(workspace, &config, error)) == 0)
        status = pack_text(&sending.packer, ".git/config", buffer_slice(&config), error);
    if (status == 0)
        status = pack_finish(&sending.packer, error);
    packer_free(&sending.packer);
    return status;
}

int workspace_pack(struct workspace *workspace, struct error *error)
{
    const int archive = transfer_open_scratch(error);

    workspace->shipment = (struct shipment){archive, .merges = true};
    return archive < 0 ? archive : pack_all(workspace, archive, error);
}

/* Returns the size of its path. */
static size_t note_listed(json_t *listing, const json_t *entry)
{
    const struct slice hex = slice_of(json_text(entry, "path_hex"));
    char raw[PATH_MAX];
    struct slice path = slice_of(json_text(entry, "path"));

    if (hex.size > 0 && hex.size < 2 * sizeof(raw) &&
        text_from_hex(hex, (uint8_t *)raw, hex.size / 2) == 0)
        path = (struct slice){raw, hex.size / 2};
    if (path_is_plain(path))
        set_put(listing, path,
                strcmp(json_text(entry, "type"), "directory") == 0
                    ? json_string("directory")
                    : json_sprintf("%ju %ju %ju %ju", (uintmax_t)json_count(entry, "mode"),
                                   (uintmax_t)json_count(entry, "size"),
                                   (uintmax_t)json_count(entry, "modified_ns"),
                                   (uintmax_t)json_count(entry, "changed_ns")));
    return path.size;
}

int workspace_list_guest(const struct remote *remote, json_t **listing, struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    struct remote contents = *remote;
    char path[PATH_MAX];
    struct slice line;
    size_t paths_size = 0;

    TEXT_FORMAT(path, "%s%s.", remote->path,
                slice_ends_with(slice_of(remote->path), "/") ? "" : "/");
    contents.path = path;
    *listing = json_object();

    int status = transfer_call(&contents, "GET", "list", NULL, &response, error);
    while (status >= 0 && (status = response_next_line(&response, &line, error)) > 0) {
        CLEANUP(json_release) json_t *entry = json_parse(line, NULL);
        if (!entry || json_object_size(*listing) == WORKSPACE_FILES_MAX)
            return FAIL(error, -EIO, "the guest's list of files is not valid, or has over %d",
                        WORKSPACE_FILES_MAX);
        if ((paths_size += note_listed(*listing, entry) + 1) > WORKSPACE_PATHS_MAX)
            return FAIL(error, -EIO, "the paths of the guest's files come to over %zu MiB",
                        WORKSPACE_PATHS_MAX / MIB);
    }
    return status;
}

void workspace_release(struct workspace *workspace)
{
    if (workspace->scratch_repository[0])
        ignore_result(directory_remove(AT_FDCWD, workspace->scratch_repository));
    fd_close(&workspace->directory);
    fd_close(&workspace->shipment.archive);
    json_release(&workspace->sent);
    json_release(&workspace->delivered);
    json_release(&workspace->guarded);
    *workspace = WORKSPACE_NONE;
}
