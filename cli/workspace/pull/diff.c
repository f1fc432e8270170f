/* Shows a planned pull as a patch. The old and new files become two trees, which git compares. */
#include <fcntl.h>

#include "cli/workspace/pull/pull.h"
#include "lib/base/file.h"
#include "lib/files/git_path.h"

#define REPOSITORY "scratch/diff/repository.git"
#define OLD_FILES "scratch/diff/earlier"
#define INDEX "scratch/diff/index"
/* Overrides the guest's .gitattributes, so that git shows the files' real bytes. */
#define RAW_ATTRIBUTES "* -text -ident -filter -working-tree-encoding !diff\n"

static bool is_shown(const struct file_change *change)
{
    return change->outcome == OUTCOME_APPLIED || change->outcome == OUTCOME_CONFLICT ||
           change->outcome == OUTCOME_HELD || change->outcome == OUTCOME_WAITING ||
           change->outcome == OUTCOME_COMMITTED;
}

/*
 * Recovers the baseline version of a file that the host has changed too. The index saved at the
 * last sync most likely has that version.
 */
static bool recover_from_index(const struct workspace_pull *pull, const struct file_change *change,
                               const char *copy)
{
    const struct workspace_session *session = pull->session;
    const struct git_checkout base = checkout_from_json(
        json_object_get(json_object_get(session_repositories(session), ""), "host_base"));
    CLEANUP(repository_release) struct git_repository repository = {0};
    char revision[PATH_MAX + 2 * sizeof(struct git_oid)];
    struct error ignored;

    if (!base.index.text[0] || change->base.kind != MANIFEST_FILE ||
        repository_open_in_folder(&repository, &session->folder, "", &ignored) <= 0 ||
        repository_open_store(&repository, session->id, &ignored) < 0)
        return false;
    TEXT_FORMAT(revision, "%s:%s", base.index.text,
                repository_from_folder(&repository, change->path).text);

    struct git_call extract = GIT("cat-file", "blob", revision);
    CLEANUP(fd_close)
    int file = extract.output = folder_create_file(&session->folder, copy, &ignored);
    if (file < 0 || git_run(&repository.store, extract, NULL, &ignored) < 0 ||
        fchmod(file, change->base.mode | S_IRUSR) < 0)
        return false;

    const struct local_file found = local_file_examine(session->folder.state, slice_of(copy));
    return digest_equal(&found.digest, &change->base.digest);
}

/* If the baseline version cannot be recovered, uses the host's current file instead. */
static int copy_old_version(const struct workspace_pull *pull, const struct file_change *change,
                            struct buffer *paths, struct error *error)
{
    const struct host_folder *folder = &pull->session->folder;
    const struct local_file host = local_file_examine(folder->directory, change->path);
    const struct path_buffer copy = path_join(OLD_FILES, change->path);
    CLEANUP(fd_close)
    int parent =
        folder_make_directory(folder, path_join("", path_parent(slice_of(copy.text))).text, error);

    if (parent < 0)
        return parent;
    if (digest_equal(&host.digest, &change->base.digest) ||
        !recover_from_index(pull, change, copy.text)) {
        folder_remove(folder, copy.text);
        if (!manifest_kind_has_contents(host.kind))
            return 0;

        const int status =
            local_file_copy((struct file_location){folder->directory, change->path},
                            (struct file_location){folder->state, slice_of(copy.text)});
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot read %.400s", change->path.data);
    }
    path_list_add(paths, change->path);
    return 0;
}

static int make_tree(const struct git_context *repository, const char *directory,
                     struct slice paths, struct git_oid *tree, struct error *error)
{
    const struct host_folder *folder = repository->folder;
    CLEANUP(fd_close) int made = folder_make_directory(folder, directory, error);
    const struct path_buffer index = folder_locate(folder, INDEX);
    struct git_call add = GIT_WITH_INPUT(paths, "-c", "core.protectNTFS=false", "update-index",
                                         "--add", "-z", "--stdin");
    struct git_call write = GIT("-c", "core.protectNTFS=false", "write-tree");
    struct git_context git = *repository;

    git.has_work_tree = true;
    TEXT_COPY(git.directory, slice_of(folder_locate(folder, directory).text));
    add.index = write.index = index.text;
    folder_remove(folder, INDEX);
    return made < 0 || git_run(&git, add, NULL, error) < 0 ? -EIO
                                                           : git_get_oid(&git, write, tree, error);
}

/*
 * A tree cannot contain ".git", so diff hooks separately. The user must be able to read a hook
 * before accepting it.
 */
static int write_hooks(const struct workspace_pull *pull, const struct git_context *repository,
                       bool is_stat, int output, struct error *error)
{
    struct git_context git = *repository;

    TEXT_COPY(git.directory, slice_of(folder_locate(git.folder, MIRROR_FETCHED_DIRECTORY).text));
    CHANGES_EACH(file, &pull->changes.git_files) {
        if (file->outcome != OUTCOME_HELD || git_path_classify(file->path) != GIT_HOOK ||
            local_file_kind(git.folder->state,
                            slice_of(path_join(MIRROR_FETCHED_DIRECTORY, file->path).text)) !=
                MANIFEST_FILE)
            continue;

        struct git_call call =
            GIT("diff", "--no-index", "--no-ext-diff", is_stat ? "--stat" : "--patch", "--",
                "/dev/null", file->path.data);
        call.output = output;
        call.tolerated_status = 1;
        if (git_run(&git, call, NULL, error) < 0)
            return -EIO;
    }
    return 0;
}

int pull_write_diff(const struct workspace_pull *pull, bool is_stat, bool has_binary, int output,
                    struct error *error)
{
    const struct host_folder *folder = &pull->session->folder;
    CLEANUP(buffer_free)
    struct buffer old_paths = BUFFER_UP_TO(PATH_LIST_MAX), new_paths = BUFFER_UP_TO(PATH_LIST_MAX);
    struct git_oid before, after;
    struct git_context git;

    CHANGES_EACH(change, &pull->changes.files) {
        if (is_shown(change) && manifest_kind_has_contents(change->kind))
            path_list_add(&new_paths, change->path);
        if (is_shown(change) && change->base.host_has_copy &&
            manifest_kind_has_contents(change->base.kind) &&
            copy_old_version(pull, change, &old_paths, error) < 0)
            return -EIO;
    }
    if (git_make_bare(folder, REPOSITORY, "", &git, error) < 0 ||
        folder_write(folder, REPOSITORY "/info/attributes", SLICE(RAW_ATTRIBUTES), error) < 0 ||
        make_tree(&git, OLD_FILES, buffer_slice(&old_paths), &before, error) < 0 ||
        make_tree(&git, PULL_FETCHED_DIRECTORY, buffer_slice(&new_paths), &after, error) < 0)
        return -EIO;

    const char *format = has_binary ? "--binary" : "--patch";
    struct git_call compare = GIT("diff-tree", "-r", "--find-renames", is_stat ? "--stat" : format,
                                  before.text, after.text);
    compare.output = output;
    return git_run(&git, compare, NULL, error) < 0
               ? -EIO
               : write_hooks(pull, &git, is_stat, output, error);
}
