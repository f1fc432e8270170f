#include "cli/workspace/git/selection.h"

#include <fcntl.h>

#include "cli/render/output.h"
#include "cli/workspace/base/local_file.h"
#include "cli/workspace/git/repository.h"
#include "lib/base/file.h"
#include "lib/files/pack.h"

enum {
    NESTING_MAX = 8 /* of repositories */
};

struct selection_walk {
    struct file_selection *selection;
    const char *top;
    json_t *nested; /* the set of directories that contain a ".git" */
};

/* Whether the enclosing repository ignores the whole folder. */
static bool is_ignored_by_parent(const struct git_repository *repository)
{
    const struct path_buffer folder = path_join(".", slice_of(repository->prefix));

    return repository->prefix[0] &&
           git_run(&repository->host, GIT("check-ignore", "--quiet", folder.text), NULL,
                   &(struct error){0}) == 0;
}

/*
 * Gives the git context whose ignore rules apply to the folder. A folder with no repository gets an
 * empty, temporary one. Returns 1 if the folder has history to send.
 */
static int find_ignore_rules(const struct host_folder *folder, struct git_context *git,
                             struct error *error)
{
    CLEANUP(repository_release) struct git_repository repository = {0};
    const int found = repository_open_in_folder(&repository, folder, "", error);
    char revision[PATH_MAX + 8];
    struct git_oid tree;

    if (found < 0)
        return found;
    if (found && !is_ignored_by_parent(&repository)) {
        *git = git_in_directory(folder, folder->path);
        TEXT_FORMAT(revision, "HEAD:%s", repository.prefix);
        return !repository.prefix[0] ||
               (git_resolve(&repository.host, revision, &tree, error) == 0 && tree.text[0]);
    }
    if (git_make_bare(folder, "scratch/rules.git", "", git, error) < 0)
        return -EIO;
    TEXT_COPY(git->directory, slice_of(folder->path));
    git->has_work_tree = true;
    git->ignores_user_config = false;
    return 0;
}

static int visit_selected(void *context, const struct walk_entry *file, struct error *error)
{
    struct selection_walk *walk = context;
    const struct path_buffer inner = path_join(file->name, SLICE(".git"));

    if (S_ISDIR(file->info.st_mode) && !path_is_within(slice_of(walk->top), slice_of(file->path)) &&
        local_file_kind(file->parent, slice_of(inner.text)) != MANIFEST_ABSENT)
        map_put(walk->nested, slice_of(file->path), json_true());
    return transfer_measure_file(walk->selection->size, file, error);
}

/* git lists a nested repository as a single entry, so recurse into each one. */
static int select_files(struct file_selection *selection, const struct git_context *git,
                        const char *top, unsigned nesting, struct error *error)
{
    const struct host_folder *folder = git->folder;
    const struct slice state = path_parent(slice_of(folder->state_path)),
                       root = slice_of(folder->path);
    const struct slice state_inside =
        path_is_within(state, root) ? path_below(state, root) : SLICE("/");
    CLEANUP(buffer_free) struct buffer listed = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(json_release) json_t *nested = json_object();
    const size_t start = buffer_size(&selection->paths);
    const char *path;
    json_t *value;

    if (git_run(git, GIT("ls-files", "-z", "--cached", "--others", "--exclude-standard"), &listed,
                error) < 0)
        return -EIO;
    for (struct slice rest = buffer_slice(&listed), name; slice_next(&rest, '\0', &name);) {
        slice_strip_suffix(&name, "/");
        if (!path_is_plain(name) || (!top[0] && path_is_within(name, state_inside)))
            continue;
        buffer_add_text(&selection->paths, top);
        buffer_add_text(&selection->paths, top[0] ? "/" : "");
        path_list_add(&selection->paths, name);
    }
    buffer_free(&listed);
    if (selection->paths.failed)
        return FAIL(error, -EFBIG, "the folder's paths come to over %zu MiB", PATH_LIST_MAX / MIB);

    int status =
        walk_paths(folder->directory, slice_skip(buffer_slice(&selection->paths), start),
                   visit_selected, &(struct selection_walk){selection, top, nested}, error);
    json_object_foreach(nested, path, value) {
        CLEANUP(repository_release) struct git_repository repository = {0};
        if (status < 0 || nesting == NESTING_MAX ||
            map_find(selection->repositories, slice_of(path)))
            continue;
        if ((status = repository_open_in_folder(&repository, folder, path, error)) <= 0)
            continue;
        map_put(selection->repositories, slice_of(path), json_true());
        status = select_files(selection, &repository.host, path, nesting + 1, error);
    }
    return status;
}

int selection_make(struct file_selection *selection, const struct host_folder *folder,
                   struct transfer_size *size, struct error *error)
{
    struct git_context git;
    const int has_history = find_ignore_rules(folder, &git, error);

    *selection = (struct file_selection){BUFFER_UP_TO(PATH_LIST_MAX), json_object(), size};
    if (has_history < 0)
        return has_history;
    if (has_history)
        map_put(selection->repositories, SLICE(""), json_true());
    else if (local_file_kind(folder->directory, SLICE(".git")) != MANIFEST_ABSENT)
        print_note("git will not use the folder's .git, so only its files are lent; 'git status' "
                   "says why");
    return select_files(selection, &git, "", 0, error);
}

void selection_release(struct file_selection *selection)
{
    buffer_free(&selection->paths);
    json_release(&selection->repositories);
}

/* Skips paths below a symlink, which git refuses. The "./" prefix disables pathspec magic. */
static void write_ignore_queries(const struct host_folder *folder, struct slice candidates,
                                 struct buffer *queries)
{
    struct slice checked = SLICE("");
    bool is_beyond_link = false;

    for (struct slice path; slice_next(&candidates, '\0', &path);) {
        if (!slice_equal(checked, path_parent(path))) {
            checked = path_parent(path);

            CLEANUP(fd_close)
            int parent = path_open(folder->directory, checked, O_PATH | O_DIRECTORY, 0);
            is_beyond_link = parent == -ELOOP;
        }
        if (!is_beyond_link) {
            buffer_add_text(queries, "./");
            path_list_add(queries, path);
        }
    }
}

int selection_find_ignored(const struct host_folder *folder, struct slice candidates,
                           json_t *ignored, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer queries = BUFFER_UP_TO(2 * PATH_LIST_MAX),
                  answers = BUFFER_UP_TO(2 * PATH_LIST_MAX);
    struct git_context git;

    write_ignore_queries(folder, candidates, &queries);
    if (buffer_size(&queries) == 0)
        return 0;

    struct git_call call =
        GIT_WITH_INPUT(buffer_slice(&queries), "check-ignore", "-z", "--stdin", "--no-index");
    call.tolerated_status = 1;
    if (find_ignore_rules(folder, &git, error) < 0 || git_run(&git, call, &answers, error) < 0)
        return -EIO;
    for (struct slice rest = buffer_slice(&answers), path; slice_next(&rest, '\0', &path);) {
        slice_strip_prefix(&path, "./");
        slice_strip_suffix(&path, "/");
        map_put(ignored, path, json_true());
    }
    return 0;
}
