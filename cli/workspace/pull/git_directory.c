/*
 * Handles a guest's changes to a git directory other than its history. Hooks and settings are held,
 * and git-lfs objects are pulled. No other file is ever pulled.
 */
#include <fcntl.h>

#include "cli/workspace/git/settings.h"
#include "cli/workspace/pull/pull.h"
#include "lib/base/file.h"
#include "lib/files/git_path.h"
#include "lib/files/held.h"

#define CONFIG_SIZE_MAX (4 * MIB)
#define SENT_CONFIG "scratch/lent-config"

static const struct host_folder *folder_of(const struct workspace_pull *pull)
{
    return &pull->session->folder;
}

/* Returns the innermost repository whose git directory contains the file, or NULL. */
static struct incoming_repository *find_owner(const struct workspace_pull *pull,
                                              const struct file_change *file, struct slice *inner)
{
    struct incoming_repository *found = NULL;

    INCOMING_EACH(incoming, pull) {
        const struct slice top = slice_of(incoming->mirror.git_path);
        if (path_is_within(file->path, top) &&
            !slice_starts_with(path_below(file->path, top), "modules/")) {
            *inner = path_below(file->path, top);
            found = incoming;
        }
    }
    return found;
}

/*
 * Installs a file in the git directory through the journal. A new repository is still in the state
 * directory, so it gets the file directly.
 */
static int install_file(struct incoming_repository *incoming, const char *source,
                        struct slice inner, struct error *error)
{
    const struct host_folder *folder = folder_of(incoming->pull);
    const struct local_file file = local_file_examine(folder->state, slice_of(source));
    const struct path_buffer path =
        path_join(path_join(incoming->new_repository, SLICE(".git")).text, inner);

    if (file.kind != MANIFEST_FILE)
        return FAIL(error, -EBUSY, "the guest's %.200s has not come", path_join("", inner).text);
    if (!incoming->new_repository[0]) {
        journal_replace_in(&incoming->pull->journal, incoming->repository.common_directory, inner,
                           &(struct fetched_file){source, file.kind, file.digest});
        return 0;
    }

    CLEANUP(fd_close)
    int parent =
        folder_make_directory(folder, path_join("", path_parent(slice_of(path.text))).text, error);
    if (parent < 0)
        return parent;
    folder_remove(folder, path.text);

    const int status = local_file_copy((struct file_location){folder->state, slice_of(source)},
                                       (struct file_location){folder->state, slice_of(path.text)});
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %.400s", path.text) : 0;
}

/*
 * Withholds a file from a git directory that has no work tree, because a pull has nowhere to put
 * it.
 */
static int plan_ownerless(struct workspace_pull *pull, struct file_change *file)
{
    hold_accepts(&pull->hold, file->path);
    file->outcome = OUTCOME_HELD;
    report_add(&pull->report, REPORT_WITHHELD, file->path,
               "its repository has no work tree here, so only 'postern cp' can take that");
    pull->leaves_work = true;
    return 0;
}

static int plan_hook(struct workspace_pull *pull, struct file_change *file,
                     struct incoming_repository *owner, struct slice inner, struct error *error)
{
    if (file->kind != MANIFEST_FILE || !hold_accepts(&pull->hold, file->path)) {
        file->outcome = OUTCOME_HELD;
        report_add(&pull->report, REPORT_WITHHELD, file->path, held_file_reason(file->path, false));
        pull->leaves_work = true;
        return 0;
    }
    file->outcome = OUTCOME_APPLIED;
    report_add(&pull->report, REPORT_ADDED, file->path, NULL)->size = file->size;
    return install_file(owner, path_join(MIRROR_FETCHED_DIRECTORY, file->path).text, inner, error);
}

static bool is_listed(struct slice settings, const struct git_setting *wanted)
{
    for (struct git_setting setting; settings_next(&settings, &setting);)
        if (slice_equal(setting.key, wanted->key) && slice_equal(setting.value, wanted->value))
            return true;
    return false;
}

/* The settings that the guest has added or changed. */
struct new_settings {
    struct buffer text, keys;
    bool are_routine;
};

static void release_new_settings(struct new_settings *found)
{
    buffer_free(&found->text);
    buffer_free(&found->keys);
}

static int find_new_settings(const struct incoming_repository *incoming, struct new_settings *found,
                             struct error *error)
{
    const struct host_folder *folder = folder_of(incoming->pull);
    CLEANUP(buffer_free)
    struct buffer guest_settings = BUFFER_UP_TO(MIB / 4), sent = BUFFER_UP_TO(CONFIG_SIZE_MAX);

    if (mirror_read_settings(&incoming->mirror, folder, &guest_settings, error) < 0 ||
        folder_write(folder, SENT_CONFIG, json_slice(json_object_get(incoming->record, "config")),
                     error) < 0 ||
        settings_read_file(folder, folder_locate(folder, SENT_CONFIG).text, &sent, error) < 0)
        return -EIO;

    struct slice rest = buffer_slice(&guest_settings);
    for (struct git_setting setting; settings_next(&rest, &setting);) {
        if (setting_describes_copy(&setting) || is_listed(buffer_slice(&sent), &setting) ||
            is_listed(buffer_slice(&incoming->repository.settings), &setting))
            continue;
        setting_write(&setting, &found->text);
        buffer_format(&found->keys, "%s%.*s", buffer_size(&found->keys) ? ", " : "",
                      SLICE_ARGS(setting.key));
        found->are_routine &= setting_is_routine(&setting);
    }
    return 0;
}

/* Appends the guest's settings, because the host's config has others that the guest never got. */
static int accept_settings(struct incoming_repository *incoming, struct slice added,
                           struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(2 * CONFIG_SIZE_MAX);
    const struct path_buffer host_config =
        path_join(incoming->repository.common_directory, SLICE("config"));
    const struct path_buffer merged = path_join(incoming->mirror.path, SLICE("merged-config"));
    struct stat info;

    if (file_read(AT_FDCWD, host_config.text, &text) < 0 || stat(host_config.text, &info) < 0)
        return FAIL_ERRNO(error, "cannot read %s", host_config.text);
    buffer_add_text(&text, slice_ends_with(buffer_slice(&text), "\n") ? "" : "\n");
    buffer_add(&text, added);
    if (folder_write(folder_of(incoming->pull), merged.text, buffer_slice(&text), error) < 0)
        return -EIO;
    if (fchmodat(folder_of(incoming->pull)->state, merged.text, info.st_mode & 0777, 0) < 0)
        return FAIL_ERRNO(error, "cannot write %s", merged.text);
    return install_file(incoming, merged.text, SLICE("config"), error);
}

/* Routine settings, such as user.name, are reported as withheld but do not keep the sandbox. */
static int plan_config(struct workspace_pull *pull, struct file_change *file,
                       struct incoming_repository *owner, struct error *error)
{
    CLEANUP(release_new_settings)
    struct new_settings found = {BUFFER_UP_TO(CONFIG_SIZE_MAX), BUFFER_UP_TO(CONFIG_SIZE_MAX),
                                 true};
    const bool is_readable = find_new_settings(owner, &found, &(struct error){0}) == 0;
    char remark[KIB] = "git would read it as config";

    if (is_readable && buffer_size(&found.text) == 0)
        return 0;
    if (is_readable)
        TEXT_FORMAT(remark, "it sets %.*s", SLICE_ARGS(slice_head(buffer_slice(&found.keys), 900)));
    if (is_readable && hold_accepts(&pull->hold, file->path)) {
        report_add(&pull->report, REPORT_CHANGED, file->path, remark)->size = file->size;
        return accept_settings(owner, buffer_slice(&found.text), error);
    }
    file->outcome = OUTCOME_HELD;
    report_add(&pull->report, REPORT_WITHHELD, file->path, remark);
    pull->leaves_work |= !is_readable || !found.are_routine;
    return 0;
}

/* Accepts a git-lfs object only if its name is the SHA-256 of its contents. */
static int plan_lfs_object(const struct file_change *file, struct incoming_repository *owner,
                           struct slice inner, struct error *error)
{
    const struct path_buffer source = path_join(MIRROR_FETCHED_DIRECTORY, file->path);
    const struct local_file fetched =
        local_file_examine(folder_of(owner->pull)->state, slice_of(source.text));
    const struct digest_hex hex = digest_format(&fetched.digest);
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, owner->repository.common_directory);
    char expected[128];

    TEXT_FORMAT(expected, "lfs/objects/%.2s/%.2s/%s", hex.text, hex.text + 2, hex.text);
    if (fetched.kind != MANIFEST_FILE || !slice_is(inner, expected) ||
        local_file_kind(directory, inner) != MANIFEST_ABSENT)
        return 0;
    return install_file(owner, source.text, inner, error);
}

static bool redirects_git(struct slice path)
{
    return slice_ends_with(path, "/commondir") || slice_ends_with(path, "/config.worktree") ||
           slice_ends_with(path, "/info/attributes") || slice_ends_with(path, "alternates");
}

static int plan_file(struct workspace_pull *pull, struct file_change *file, struct error *error)
{
    const enum git_path_kind part = git_path_classify(file->path);
    struct slice inner = {0};
    struct incoming_repository *owner = find_owner(pull, file, &inner);

    if (!owner && (part == GIT_HOOK || part == GIT_CONFIG))
        return plan_ownerless(pull, file);
    if (part == GIT_HOOK)
        return plan_hook(pull, file, owner, inner, error);
    if (part == GIT_CONFIG)
        return plan_config(pull, file, owner, error);
    if (part == GIT_LFS_OBJECT && owner)
        return plan_lfs_object(file, owner, inner, error);
    if (part == GIT_OTHER && redirects_git(file->path) &&
        !slice_contains(file->path, "/worktrees/"))
        report_add(&pull->report, REPORT_WITHHELD, file->path,
                   "it describes the sandbox's copy, and never comes back");
    return 0;
}

int git_directories_plan(struct workspace_pull *pull, struct error *error)
{
    CHANGES_EACH(file, &pull->changes.git_files)
        if (file->is_changed && file->outcome != OUTCOME_IGNORED &&
            manifest_kind_has_contents(file->kind) && plan_file(pull, file, error) < 0)
            return -EIO;
    INCOMING_EACH(incoming, pull)
        if (incoming->new_repository[0])
            report_add(&pull->report, REPORT_ADDED,
                       slice_of(path_join(incoming->repository.path, SLICE(".git")).text),
                       "a new repository, with a config of Postern's making");
    return 0;
}

/* Object files are not marked as on the host, because the host copied only reachable objects. */
void git_directories_edit_baseline(const struct workspace_pull *pull, struct buffer *edits)
{
    CHANGES_EACH(file, &pull->changes.git_files) {
        struct slice inner;
        const struct incoming_repository *owner =
            file->is_changed ? find_owner(pull, file, &inner) : NULL;
        const bool is_object = git_path_classify(file->path) == GIT_OBJECT;
        const struct baseline_edit edit = {
            file->path,
            {file->stamp, .mode = file->mode, .kind = file->kind, .host_has_copy = !is_object}};
        if (owner && file->outcome != OUTCOME_HELD &&
            (!owner->needs_another_pull || file->outcome == OUTCOME_APPLIED))
            buffer_add(edits, SLICE_OF_OBJECT(edit));
    }
}
