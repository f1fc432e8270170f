#include "cli/workspace/hold/hold.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/workspace/base/local_file.h"
#include "cli/workspace/git/repository.h"
#include "cli/workspace/git/settings.h"
#include "cli/workspace/state/session.h"
#include "lib/base/file.h"
#include "lib/files/held.h"

#define HOOK "git runs it as a hook"
#define GIT_CONFIG "git reads it as config"
#define HOOK_NAMES                                                                                 \
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit "                   \
    "prepare-commit-msg "                                                                          \
    "commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-auto-gc "             \
    "post-rewrite "                                                                                \
    "reference-transaction post-index-change sendemail-validate fsmonitor-watchman"

enum {
    LINKS_MAX = 40 /* the same limit as Linux */
};

/* The state of resolving a path as the kernel would. The path need not exist. */
struct path_resolution {
    struct hold_rules *hold;
    const char *reason;      /* NULL to resolve without holding anything */
    char resolved[PATH_MAX]; /* absolute, with no symlinks; empty for the root */
    unsigned links;
};

/* Gives the path relative to the folder. False for the folder itself, or a path outside it. */
static bool find_in_folder(const struct hold_rules *hold, const char *absolute, struct slice *path)
{
    const struct slice full_path = slice_of(absolute), top = slice_of(hold->folder->path);

    *path = path_below(full_path, top);
    return path_is_within(full_path, top) && path->size > 0;
}

static void hold_resolved(const struct path_resolution *resolution)
{
    struct hold_rules *hold = resolution->hold;
    struct slice path;

    if (!resolution->reason || !find_in_folder(hold, resolution->resolved, &path))
        return;
    map_put(hold->held_paths, path, json_string(resolution->reason));
    while ((path = path_parent(path)).size > 0)
        map_put(hold->held_parents, path, json_string(resolution->reason));
}

static void go_up(struct path_resolution *resolution)
{
    char *slash = strrchr(resolution->resolved, '/');

    if (slash)
        *slash = '\0';
}

static void resolve_path(struct path_resolution *resolution, struct slice path)
{
    char target[PATH_MAX], *resolved = resolution->resolved;

    if (slice_starts_with(path, "/"))
        resolved[0] = '\0';
    for (struct slice part; slice_next(&path, '/', &part);) {
        const size_t size = strlen(resolved);
        if (slice_is(part, ".."))
            go_up(resolution);
        if (!path_is_plain(part) || size + 1 + part.size >= PATH_MAX)
            continue;
        resolved[size] = '/';
        text_copy(resolved + size + 1, PATH_MAX - size - 1, part);

        const ssize_t target_size = readlink(resolved, target, sizeof(target));
        if (target_size > 0 && resolution->links++ < LINKS_MAX) {
            hold_resolved(resolution);
            go_up(resolution);
            resolve_path(resolution, (struct slice){target, (size_t)target_size});
        }
    }
}

/* Holds the path's final target, and each symlink on the way. A relative path starts at `base`. */
static struct path_resolution hold_path(struct hold_rules *hold, const char *base,
                                        struct slice path, const char *reason)
{
    struct path_resolution resolution = {hold, .reason = reason};

    if (slice_strip_prefix(&path, "~/"))
        base = hold->folder->home;
    resolve_path(&resolution, slice_of(base));
    resolve_path(&resolution, path);
    hold_resolved(&resolution);
    return resolution;
}

/*
 * Holds a directory and the targets of the symlinks in it. If the directory is the folder itself,
 * which cannot be held, holds the names of git's hooks in it instead.
 */
static void hold_directory(struct hold_rules *hold, const char *base, struct slice path,
                           const char *reason)
{
    const struct path_resolution found = hold_path(hold, base, path, reason);
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, found.resolved);
    CLEANUP(listing_free) struct directory_listing entries = {0};

    if (strcmp(found.resolved, hold->folder->path) == 0) {
        for (struct slice rest = SLICE(HOOK_NAMES), name; slice_next_word(&rest, &name);)
            hold_path(hold, found.resolved, name, reason);
        return;
    }
    ignore_result(directory_list(directory, "", &entries));
    for (size_t i = 0; i < entries.count; i++)
        if (local_file_kind(directory, slice_of(entries.names[i])) == MANIFEST_SYMLINK)
            hold_path(hold, found.resolved, slice_of(entries.names[i]), reason);
}

/* Holds each file in the folder that a configured command names, such as a filter's script. */
static void hold_command(struct hold_rules *hold, const char *top, struct slice command)
{
    for (struct slice word; slice_next_word(&command, &word);) {
        while (slice_strip_prefix(&word, "\"") || slice_strip_prefix(&word, "'") ||
               slice_strip_suffix(&word, "\"") || slice_strip_suffix(&word, "'"))
            continue;

        const struct path_resolution found = hold_path(hold, top, word, NULL);
        struct slice path;
        if (find_in_folder(hold, found.resolved, &path) &&
            local_file_kind(hold->folder->directory, path) == MANIFEST_FILE)
            hold_path(hold, top, word, "git's config has git run it");
    }
}

/* Also holds included files that do not exist: git ignores those, so a guest could create one. */
static void hold_repository(struct hold_rules *hold, const struct git_repository *repository)
{
    const char *top = repository->host.directory;
    struct slice rest = buffer_slice(&repository->settings);
    char origin_directory[2 * PATH_MAX];

    hold_directory(hold, repository->common_directory, SLICE("hooks"), HOOK);
    for (struct git_setting setting; settings_next(&rest, &setting);) {
        if (!slice_strip_prefix(&setting.origin, "file:"))
            continue;
        hold_path(hold, top, setting.origin, GIT_CONFIG);
        TEXT_FORMAT(origin_directory, "%s/%.*s", slice_starts_with(setting.origin, "/") ? "" : top,
                    SLICE_ARGS(path_parent(setting.origin)));
        if (setting_is_among(&setting, "include.path includeif.*.path"))
            hold_path(hold, origin_directory, setting.value, GIT_CONFIG);
        else if (setting_is_among(&setting, "core.hookspath"))
            hold_directory(hold, top, setting.value, HOOK);
        else if (setting_is_among(&setting, "core.fsmonitor core.sshcommand filter.* diff.external "
                                            "diff.*.textconv diff.*.command merge.*.driver"))
            hold_command(hold, top, setting.value);
    }
}

void hold_add_link(struct hold_rules *hold, struct slice path)
{
    const char *reason = held_file_reason(path, true);

    if (reason)
        hold_directory(hold, hold->folder->path, path, reason);
}

void hold_scan_directory(struct hold_rules *hold, struct slice directory)
{
    const struct host_folder *folder = hold->folder;
    const struct path_buffer path = path_join("", directory);
    CLEANUP(repository_release) struct git_repository repository = {0};
    CLEANUP(listing_free) struct directory_listing entries = {0};

    if (map_find(hold->scanned, directory))
        return;
    map_put(hold->scanned, directory, json_true());

    CLEANUP(fd_close) int opened = path_open(folder->directory, directory, O_DIRECTORY, 0);
    if (opened < 0)
        return;
    if (repository_open_in_folder(&repository, folder, path.text, &(struct error){0}) > 0)
        hold_repository(hold, &repository);
    ignore_result(directory_list(opened, "", &entries));
    for (size_t i = 0; i < entries.count; i++) {
        const struct path_buffer entry = path_join(path.text, slice_of(entries.names[i]));
        if (!held_file_reason(slice_of(entries.names[i]), true) ||
            strcmp(entries.names[i], ".git") == 0)
            continue;
        if (local_file_kind(opened, slice_of(entries.names[i])) == MANIFEST_SYMLINK)
            hold_add_link(hold, slice_of(entry.text));
    }
}

void hold_add_guest_path(struct hold_rules *hold, struct slice path)
{
    if (slice_is(path_last(path), "HEAD"))
        map_put(hold->with_head_file, path_parent(path), json_true());
}

static void hold_policies(struct hold_rules *hold, const json_t *policy_files)
{
    const char *path;
    json_t *reason;
    struct slice inside;

    json_object_foreach(json_object_get(policy_files, "held"), path, reason)
        hold_directory(hold, "/", slice_of(path), json_string_value(reason));
    json_object_foreach(json_object_get(policy_files, "lockfiles"), path, reason) {
        const struct path_resolution found = hold_path(hold, "/", slice_of(path), NULL);
        if (find_in_folder(hold, found.resolved, &inside))
            map_put(hold->lockfiles, inside, json_true());
    }
}

static void add_accepted(struct hold_rules *hold, const char *given, const char *base)
{
    const struct slice name = path_last(slice_of(given));
    const bool is_named = path_is_plain(name);
    /* Do not resolve the last component: if it is a symlink, the user means the link itself. */
    const struct path_resolution found = hold_path(
        hold, base, slice_head(slice_of(given), strlen(given) - (is_named ? name.size : 0)), NULL);
    const struct path_buffer full_path = path_join(found.resolved, is_named ? name : SLICE(""));
    const struct slice top = slice_of(hold->folder->path);

    if (path_is_within(slice_of(full_path.text), top))
        json_array_append_new(hold->accepted,
                              json_pack("{so so}", "given", json_bytes(slice_of(given)), "path",
                                        json_bytes(path_below(slice_of(full_path.text), top))));
}

/*
 * An --accept path may be relative to the folder, as the summary prints it, or start with the
 * guest's workspace path. If it has a slash, it may also be relative to the working directory.
 */
static void read_accepted(struct hold_rules *hold, const struct invocation *invocation)
{
    char here[PATH_MAX];
    size_t position = 0;

    for (const char *given; (given = option_next(invocation, OPTION_ACCEPT, &position));) {
        add_accepted(hold, given, hold->folder->path);
        if (path_is_within(slice_of(given), SLICE(SESSION_GUEST_PATH)))
            json_array_append_new(
                hold->accepted,
                json_pack("{so so}", "given", json_bytes(slice_of(given)), "path",
                          json_bytes(path_below(slice_of(given), SLICE(SESSION_GUEST_PATH)))));
        if (strchr(given, '/') && getcwd(here, sizeof(here)))
            add_accepted(hold, given, here);
    }
}

void hold_open(struct hold_rules *hold, const struct host_folder *folder,
               const struct invocation *invocation, const json_t *policy_files)
{
    *hold = (struct hold_rules){folder,        json_object(), json_object(), json_object(),
                                json_object(), json_array(),  json_object()};
    if (folder->state_path[0])
        hold_path(hold, folder->state_path, SLICE("../"), "Postern keeps its own state there");
    hold_policies(hold, policy_files);
    read_accepted(hold, invocation);
    hold_scan_directory(hold, SLICE(""));
}

void hold_release(struct hold_rules *hold)
{
    json_release(&hold->held_paths);
    json_release(&hold->held_parents);
    json_release(&hold->scanned);
    json_release(&hold->with_head_file);
    json_release(&hold->accepted);
    json_release(&hold->lockfiles);
}

static bool exists_in(const struct hold_rules *hold, struct slice directory, const char *name)
{
    const struct path_buffer path = path_join(path_join("", directory).text, slice_of(name));

    return local_file_kind(hold->folder->directory, slice_of(path.text)) != MANIFEST_ABSENT;
}

/*
 * Also checks the host's files, because a guest could build a bare repository over several pulls.
 */
static bool completes_bare_repository(const struct hold_rules *hold, struct slice path)
{
    struct slice top;

    if (held_file_in_bare_repository(path, &top))
        return map_find(hold->with_head_file, top) || exists_in(hold, top, "HEAD");
    top = path_parent(path);
    return slice_is(path_last(path), "HEAD") && !exists_in(hold, top, "HEAD") &&
           (exists_in(hold, top, "config") || exists_in(hold, top, "commondir") ||
            exists_in(hold, top, "hooks"));
}

const char *hold_find_reason(struct hold_rules *hold, struct slice path, bool is_link)
{
    const char *reason = held_file_reason(path, is_link);

    for (struct slice above = path_parent(path); !reason && above.size > 0;
         above = path_parent(above))
        hold_scan_directory(hold, above);
    for (struct slice part = path; !reason && part.size > 0; part = path_parent(part))
        reason = json_string_value(map_find(hold->held_paths, part));
    if (!reason)
        reason = json_string_value(map_find(hold->held_parents, path));
    return !reason && completes_bare_repository(hold, path) ? HELD_BARE_REPOSITORY : reason;
}

bool hold_accepts(struct hold_rules *hold, struct slice path)
{
    bool accepts = false;
    json_t *each;
    size_t i;

    json_array_foreach(hold->accepted, i, each) {
        if (path_is_within(path, json_slice(json_object_get(each, "path")))) {
            json_object_set_new(each, "is_used", json_true());
            accepts = true;
        }
    }
    return accepts;
}

static bool is_used(const struct hold_rules *hold, const char *given)
{
    const json_t *each;
    size_t i;

    json_array_foreach(hold->accepted, i, each)
        if (strcmp(json_text(each, "given"), given) == 0 && json_object_get(each, "is_used"))
            return true;
    return false;
}

const char *hold_find_unused_accept(const struct hold_rules *hold,
                                    const struct invocation *invocation)
{
    size_t position = 0;

    for (const char *given; (given = option_next(invocation, OPTION_ACCEPT, &position));)
        if (!is_used(hold, given))
            return given;
    return NULL;
}
