/*
 * Bringing a workspace's changes back. They are all fetched into a directory of their own first, so
 * a transfer that fails changes nothing. The guest's list only says what to ask for: every decision
 * is made again from what has come, and from the folder as it is now.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/workspace/git.h"
#include "cli/workspace/report.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

struct homecoming {
    struct workspace *workspace;
    const struct remote *remote;
    json_t *listing, *wanted;
    json_t *changes; /* for report.h */
    char arrivals_name[32];
    struct unpacker arrivals;
};

static bool is_directory(const json_t *stamp)
{
    return slice_is(json_slice(stamp), "directory");
}

static bool exists_in(const struct homecoming *home, struct slice directory, const char *name,
                      const json_t *also_among)
{
    char path[PATH_MAX + NAME_MAX];

    TEXT_FORMAT(path, "%.*s%s%s", SLICE_ARGS(directory), directory.size ? "/" : "", name);

    CLEANUP(json_release) json_t *here = workspace_stamp(home->workspace, slice_of(path));
    return here || set_find(also_among, slice_of(path));
}

/*
 * git takes any directory that has a HEAD for a repository, once somebody is in it. A guest could
 * leave the rest in one run, and the HEAD in the next.
 */
static bool is_of_bare_repository(const struct homecoming *home, struct slice path)
{
    const bool is_hook = slice_is(path_last(path_parent(path)), "hooks");
    const struct slice top = is_hook ? path_parent(path_parent(path)) : path_parent(path);

    if (is_hook || slice_is(path_last(path), "config") || slice_is(path_last(path), "commondir"))
        return exists_in(home, top, "HEAD", home->listing);
    return slice_is(path_last(path), "HEAD") && !exists_in(home, top, "HEAD", NULL) &&
           (exists_in(home, top, "config", NULL) || exists_in(home, top, "commondir", NULL) ||
            exists_in(home, top, "hooks", NULL));
}

static bool may_come_back(const struct homecoming *home, struct slice path)
{
    const char *guarded;
    json_t *value;

    if (git_is_internal(path))
        return home->workspace->has_repository && git_is_history(path);
    json_object_foreach(home->workspace->guarded, guarded, value)
        if (path_is_within(path, slice_of(guarded)) || path_is_within(slice_of(guarded), path))
            return false;
    return !is_of_bare_repository(home, path) && !slice_starts_with(path, home->arrivals_name);
}

/* git cannot be asked about a path beyond a link. The "./" keeps it from seeing magic in a name. */
static void add_candidate(const struct workspace *workspace, struct slice path,
                          struct buffer *candidates)
{
    CLEANUP(fd_close)
    int parent = path_open(workspace->directory, path_parent(path), O_PATH | O_DIRECTORY, 0);

    if (parent == -ELOOP || git_is_internal(path))
        return;
    buffer_add_text(candidates, "./");
    buffer_add(candidates, (struct slice){path.data, path.size + 1});
}

static int choose(struct homecoming *home, struct error *error)
{
    const struct workspace *workspace = home->workspace;
    CLEANUP(buffer_free)
    struct buffer candidates = BUFFER_UP_TO(WORKSPACE_PATHS_MAX),
                  ignored = BUFFER_UP_TO(WORKSPACE_PATHS_MAX);
    const char *path;
    json_t *stamp;
    void *next;

    json_object_foreach(home->listing, path, stamp) {
        if (is_directory(stamp) ||
            json_equal(stamp, set_find(workspace->delivered, slice_of(path))))
            continue;
        set_put(home->wanted, slice_of(path), json_true());
        if (!set_find(workspace->sent, slice_of(path)))
            add_candidate(workspace, slice_of(path), &candidates);
    }
    if (buffer_size(&candidates) > 0 &&
        git_find_ignored(workspace, buffer_slice(&candidates), &ignored, error) < 0)
        return -EIO;
    for (struct slice rest = buffer_slice(&ignored), each; slice_next(&rest, '\0', &each);)
        if (slice_strip_prefix(&each, "./"))
            json_object_deln(home->wanted, each.data, each.size);
    json_object_foreach_safe(home->wanted, next, path, stamp) {
        if (may_come_back(home, slice_of(path)))
            continue;
        report_add(home->changes, slice_of(path), "withheld", NULL);
        json_object_del(home->wanted, path);
    }
    return 0;
}

static int fetch(struct homecoming *home, struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(WORKSPACE_PATHS_MAX);

    set_write_paths(home->wanted, &paths);
    unpack_into(&home->arrivals, home->workspace->directory);
    home->arrivals.directory =
        mkdirat(home->workspace->directory, home->arrivals_name, 0700) < 0
            ? -1
            : path_open(home->workspace->directory, slice_of(home->arrivals_name), O_DIRECTORY, 0);

    CLEANUP(fd_close)
    int list = home->arrivals.directory < 0 || paths.failed
                   ? -1
                   : file_seal("paths", buffer_slice(&paths));
    if (list < 0)
        return FAIL_ERRNO(error, "cannot write to %s", home->workspace->path);

    const int status = transfer_call(home->remote, "POST", "tar", &list, &response, error);
    return status < 0 ? status : transfer_unpack(&response, &home->arrivals, error);
}

static bool is_unchanged_here(const struct workspace *workspace, struct slice path)
{
    CLEANUP(json_release) json_t *now = workspace_stamp(workspace, path);
    const json_t *then = set_find(workspace->sent, path);

    return now ? json_equal(now, then) && !is_directory(now) : !then || is_directory(then);
}

static int remove_at(const struct workspace *workspace, struct slice path, int flags)
{
    CLEANUP(fd_close)
    int parent = path_open(workspace->directory, path_parent(path), O_PATH | O_DIRECTORY, 0);
    char name[NAME_MAX + 1];

    TEXT_COPY(name, path_last(path));
    return unlinkat(parent, name, flags);
}

/* No object is ever removed or replaced, so a guest cannot destroy what was committed. */
static bool is_object(struct slice path)
{
    return slice_starts_with(path, ".git/objects/");
}

static void apply_deletions(struct homecoming *home)
{
    const struct workspace *workspace = home->workspace;
    const char *name;
    json_t *stamp;

    json_object_foreach(workspace->sent, name, stamp) {
        struct slice path = slice_of(name);
        const json_t *there = set_find(home->listing, path);
        CLEANUP(json_release)
        json_t *here = (there && !is_directory(there)) || is_directory(stamp)
                           ? NULL
                           : workspace_stamp(workspace, path);

        if (!here || is_object(path) || slice_is(path, ".git/HEAD"))
            continue;
        if (!may_come_back(home, path))
            report_add(home->changes, path, "withheld", NULL);
        else if (!json_equal(here, stamp) || remove_at(workspace, path, 0) < 0)
            report_add(home->changes, path, "conflict",
                       "deleted there and changed here, so it stays");
        else
            report_add(home->changes, path, "deleted", NULL);
        while ((path = path_parent(path)).size > 0 && !git_is_internal(path) &&
               !is_directory(set_find(home->listing, path)) &&
               remove_at(workspace, path, AT_REMOVEDIR) == 0)
            continue;
    }
}

static bool read_contents(int directory, const char *name, const struct stat *facts,
                          char target[PATH_MAX], struct slice *mapping)
{
    CLEANUP(fd_close)
    int file = S_ISREG(facts->st_mode) ? path_open(directory, slice_of(name), O_NONBLOCK, 0) : -1;
    return file >= 0 ? file_map(file, mapping) == 0
                     : readlinkat(directory, name, target, PATH_MAX - 1) > 0;
}

static bool are_same(int from, int to, const char *name, const struct stat *arrived)
{
    CLEANUP(file_unmap) struct slice ours = {0}, theirs = {0};
    char our_target[PATH_MAX] = "", their_target[PATH_MAX] = "";
    struct stat present;

    return fstatat(to, name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
           present.st_size == arrived->st_size &&
           (present.st_mode & (S_IFMT | 0777)) == arrived->st_mode &&
           read_contents(to, name, &present, our_target, &ours) &&
           read_contents(from, name, arrived, their_target, &theirs) && slice_equal(ours, theirs) &&
           strcmp(our_target, their_target) == 0;
}

/* Returns false if it could not be put anywhere. */
static bool apply_arrival(struct homecoming *home, struct slice path)
{
    const struct workspace *workspace = home->workspace;
    CLEANUP(fd_close)
    int from = path_open(home->arrivals.directory, path_parent(path), O_PATH | O_DIRECTORY, 0);
    char name[NAME_MAX + 1], beside[NAME_MAX + 1], remark[KIB];
    struct stat arrived;

    TEXT_COPY(name, path_last(path));
    if (fstatat(from, name, &arrived, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(arrived.st_mode) ||
        (S_ISLNK(arrived.st_mode) && git_is_internal(path))) {
        report_add(home->changes, path, "withheld", NULL);
        return true;
    }

    CLEANUP(fd_close)
    int to = path_make(workspace->directory, path_parent(path), home->arrivals.owner,
                       home->arrivals.group);
    CLEANUP(json_release) json_t *here = workspace_stamp(workspace, path);
    if ((here && is_object(path)) || are_same(from, to, name, &arrived))
        return true;
    if (is_unchanged_here(workspace, path) && renameat(from, name, to, name) == 0) {
        json_object_set_new(report_add(home->changes, path, here ? "changed" : "added", NULL),
                            "size", json_integer(arrived.st_size));
        return true;
    }
    TEXT_FORMAT(beside, "%.200s.from-%s", name, home->remote->sandbox);
    TEXT_FORMAT(remark, "changed on both sides; the sandbox's is %s", beside);

    const bool is_kept = renameat2(from, name, to, beside, RENAME_NOREPLACE) == 0;
    if (!is_kept)
        TEXT_FORMAT(remark, "something is in its way; the sandbox's is in %s", home->arrivals_name);
    report_add(home->changes, path, "conflict", remark);
    return is_kept;
}

static int bring_back(struct homecoming *home, struct error *error)
{
    const char *path;
    json_t *value;
    bool all_placed = true;
    int status = workspace_list_guest(home->remote, &home->listing, error);

    if (status == 0)
        status = choose(home, error);
    if (status == 0 && json_object_size(home->wanted) > 0)
        status = fetch(home, error);
    if (status == 0) {
        apply_deletions(home);
        json_object_foreach(home->wanted, path, value)
            all_placed &= apply_arrival(home, slice_of(path));
    }
    if (all_placed && home->arrivals.directory >= 0)
        ignore_result(directory_remove(home->workspace->directory, home->arrivals_name));
    return status;
}

int workspace_bring_back(struct workspace *workspace, const struct remote *remote,
                         struct error *error)
{
    struct homecoming home = {
        .workspace = workspace,
        .remote = remote,
        .wanted = json_object(),
        .changes = json_array(),
        .arrivals = UNPACKER_NONE,
    };

    TEXT_FORMAT(home.arrivals_name, ".from-%s", remote->sandbox);

    int status = bring_back(&home, error);
    if (status == 0) {
        report_print(home.changes, option_value(remote->invocation, OPTION_JSON));
        status = report_record(home.changes, remote, error);
    }
    unpacker_free(&home.arrivals);
    json_decref(home.listing);
    json_decref(home.wanted);
    json_decref(home.changes);
    return status;
}
