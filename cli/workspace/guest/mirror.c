#include "cli/workspace/guest/mirror.h"

#include <fcntl.h>
#include <stdio.h>

#include "cli/workspace/git/settings.h"
#include "cli/workspace/guest/guest_files.h"
#include "lib/base/file.h"
#include "lib/files/git_path.h"

static bool is_wanted(struct slice path)
{
    const enum git_path_kind part = git_path_classify(path);

    if (slice_contains(path, "/worktrees/") && slice_ends_with(path, "/gitdir"))
        return true;
    return part == GIT_TOP || part == GIT_OBJECT || part == GIT_LFS_OBJECT || part == GIT_REF ||
           part == GIT_INDEX || part == GIT_CONFIG || part == GIT_HOOK;
}

static bool may_fetch(struct slice path, bool is_link)
{
    return !is_link && is_wanted(path);
}

int mirrors_fetch(const struct workspace_session *session, const struct guest_changes *changes,
                  struct error *error)
{
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(PATH_LIST_MAX);

    CHANGES_EACH(file, &changes->git_files) {
        const enum git_path_kind part = git_path_classify(file->path);
        const bool is_needed_again = part != GIT_HOOK && part != GIT_LFS_OBJECT;
        if (file->kind == MANIFEST_FILE && file->outcome != OUTCOME_IGNORED &&
            is_wanted(file->path) && (file->is_changed || is_needed_again))
            path_list_add(&paths, file->path);
    }
    return guest_files_fetch(session, &paths, MIRROR_FETCHED_DIRECTORY, may_fetch, error);
}

/* A submodule's ".git" is a file that holds "gitdir: " and a path relative to its work tree. */
static bool read_gitfile(const struct host_folder *folder, const struct file_change *top,
                         char git_path[PATH_MAX])
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(PATH_MAX);
    struct slice directory = path_parent(top->path), work_tree, inner;

    if (file_read(folder->state, path_join(MIRROR_FETCHED_DIRECTORY, top->path).text, &text) < 0)
        return false;

    struct slice target = slice_trim(buffer_slice(&text));
    if (!slice_strip_prefix(&target, "gitdir: "))
        return false;
    while (directory.size > 0 && slice_strip_prefix(&target, "../"))
        directory = path_parent(directory);
    text_copy(git_path, PATH_MAX, slice_of(path_join(path_join("", directory).text, target).text));
    return path_is_plain(slice_of(git_path)) &&
           git_path_split(slice_of(git_path), &work_tree, &inner) &&
           slice_starts_with(inner, "modules/");
}

const struct file_change *mirror_find_file(const struct git_mirror *mirror, const char *name)
{
    const struct file_change *found = change_list_find(
        &mirror->files, slice_of(path_join(mirror->git_path, slice_of(name)).text));

    return found && found->kind != MANIFEST_ABSENT ? found : NULL;
}

/*
 * `git submodule deinit` and `git rm` move a submodule's git directory into the outer repository's.
 */
static bool find_absorbed(const struct guest_changes *changes, const struct file_change *top,
                          char git_path[PATH_MAX])
{
    const struct slice work_tree = path_parent(top->path);

    for (struct slice outer = work_tree; outer.size > 0;) {
        outer = path_parent(outer);

        const struct path_buffer modules =
                                     path_join(path_join("", outer).text, SLICE(".git/modules")),
                                 absorbed = path_join(modules.text, path_below(work_tree, outer));
        if (change_list_find(&changes->git_files, slice_of(absorbed.text)))
            return text_copy(git_path, PATH_MAX, slice_of(absorbed.text));
    }
    return false;
}

bool mirror_locate(struct git_mirror *mirror, const struct host_folder *folder,
                   const struct guest_changes *changes, const struct file_change *top)
{
    if (!slice_is(path_last(top->path), ".git") || top->outcome == OUTCOME_IGNORED)
        return false;
    if (top->kind == MANIFEST_DIRECTORY)
        TEXT_COPY(mirror->git_path, top->path);
    else if (top->kind == MANIFEST_FILE ? !read_gitfile(folder, top, mirror->git_path)
                                        : !find_absorbed(changes, top, mirror->git_path))
        return false;
    mirror->files = change_list_within(&changes->git_files, slice_of(mirror->git_path));
    return mirror_find_file(mirror, "HEAD") || mirror_find_file(mirror, "refs");
}

static struct slice inner_path(const struct git_mirror *mirror, const struct file_change *file)
{
    return path_below(file->path, slice_of(mirror->git_path));
}

bool mirror_has_changed(const struct git_mirror *mirror)
{
    CHANGES_EACH(file, &mirror->files)
        if (file->is_changed && !slice_starts_with(inner_path(mirror, file), "modules/"))
            return true;
    return false;
}

static struct path_buffer locate_fetched(const struct git_mirror *mirror, const char *name)
{
    return path_join(path_join(MIRROR_FETCHED_DIRECTORY, slice_of(mirror->git_path)).text,
                     slice_of(name));
}

int mirror_read_settings(const struct git_mirror *mirror, const struct host_folder *folder,
                         struct buffer *settings, struct error *error)
{
    const struct path_buffer file = folder_locate(folder, locate_fetched(mirror, "config").text);

    return mirror_find_file(mirror, "config")
               ? settings_read_file(folder, file.text, settings, error)
               : 0;
}

static int move_into_mirror(const struct git_mirror *mirror, const struct host_folder *folder,
                            struct slice name, struct error *error)
{
    const struct path_buffer from = locate_fetched(mirror, path_join("", name).text),
                             to = path_join(mirror->path, name);
    CLEANUP(fd_close)
    int parent =
        folder_make_directory(folder, path_join("", path_parent(slice_of(to.text))).text, error);

    if (parent < 0)
        return parent;
    if (renameat(folder->state, from.text, folder->state, to.text) < 0 && errno != ENOENT)
        return FAIL_ERRNO(error, "cannot read the guest's %.200s", path_join("", name).text);
    return 0;
}

static const char *find_operation(const struct git_mirror *mirror)
{
    CHANGES_EACH(file, &mirror->files) {
        const char *operation = git_operation_of(inner_path(mirror, file));
        if (operation && file->kind != MANIFEST_ABSENT)
            return operation;
    }
    return "";
}

/*
 * An index that is conflicted or damaged gives no tree. The pull still gets the work tree's files.
 */
static void read_index(struct git_mirror *mirror)
{
    struct git_checkout *checkout = &mirror->state.checkout;

    if (!mirror_find_file(mirror, "index") && checkout->commit.text[0])
        return;
    ignore_result(git_get_oid(&mirror->git, GIT("write-tree", "--missing-ok"), &checkout->index,
                              &(struct error){0}));
}

int mirror_build(struct git_mirror *mirror, const struct git_repository *repository, size_t number,
                 struct error *error)
{
    const struct host_folder *folder = repository->folder;
    char config[PATH_MAX + 64];

    TEXT_FORMAT(mirror->path, "scratch/mirrors/%zu.git", number);
    TEXT_FORMAT(config, "%s%s", repository_format_config(repository->object_format).text,
                mirror_find_file(mirror, "reftable/tables.list")
                    ? "[extensions]\n\trefstorage = reftable\n"
                    : "");
    folder_remove(folder, mirror->path);
    if (git_make_bare(folder, mirror->path, config, &mirror->git, error) < 0 ||
        folder_write(folder, path_join(mirror->path, SLICE("objects/info/alternates")).text,
                     slice_of(repository->host_with_store.objects), error) < 0)
        return -EIO;
    CHANGES_EACH(file, &mirror->files) {
        const enum git_path_kind part = git_path_classify_inner(inner_path(mirror, file));
        if (file->kind == MANIFEST_UNREADABLE)
            return FAIL(error, -EIO, "the guest cannot read its %.400s", file->path.data);
        if (file->kind == MANIFEST_FILE &&
            (part == GIT_OBJECT || part == GIT_REF || part == GIT_INDEX) &&
            move_into_mirror(mirror, folder, inner_path(mirror, file), error) < 0)
            return -EIO;
    }
    if (git_state_read(&mirror->git, &mirror->state, error) < 0)
        return FAIL_CONTEXT(error, -EIO, "the guest's %.200s is damaged", mirror->git_path);
    TEXT_COPY(mirror->state.checkout.operation, slice_of(find_operation(mirror)));
    read_index(mirror);
    return 0;
}

void mirror_list_stashes(const struct git_mirror *mirror, json_t *commits)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(MIB);
    const struct git_oid latest = refs_find(mirror->state.refs, "refs/stash");

    if (!latest.text[0])
        return;
    map_put(commits, slice_of(latest.text), json_true());
    ignore_result(git_run(&mirror->git, GIT("rev-list", "--walk-reflogs", "refs/stash"), &lines,
                          &(struct error){0}));
    for (struct slice rest = buffer_slice(&lines), line; slice_next(&rest, '\n', &line);)
        if (oid_parse(line).text[0])
            map_put(commits, line, json_true());
}

void mirror_list_work_trees(const struct git_mirror *mirror, const struct host_folder *folder,
                            json_t *heads, json_t *paths)
{
    CHANGES_EACH(file, &mirror->files) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(PATH_MAX);
        const struct slice inner = inner_path(mirror, file);
        char ref[sizeof(MIRROR_WORK_TREE_REFS) + 16];

        if (!slice_is(path_parent(path_parent(inner)), "worktrees") || file->kind != MANIFEST_FILE)
            continue;
        if (slice_is(path_last(inner), "gitdir") &&
            file_read(folder->state, locate_fetched(mirror, inner.data).text, &text) == 0)
            map_put(paths, path_parent(slice_trim(buffer_slice(&text))), json_true());
        if (!slice_is(path_last(inner), "HEAD") ||
            file_read(folder->state, path_join(mirror->path, inner).text, &text) < 0)
            continue;

        const struct git_oid commit = oid_parse(slice_trim(buffer_slice(&text)));
        if (commit.text[0] && TEXT_FORMAT(ref, MIRROR_WORK_TREE_REFS "%.12s", commit.text))
            map_put_text(heads, ref, commit.text);
    }
}

void mirror_release(struct git_mirror *mirror)
{
    git_state_release(&mirror->state);
}
