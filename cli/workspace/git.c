#include "cli/workspace/git.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/workspace/guard.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

enum {
    WORDS_MAX = 16
};

struct question {
    const char *below;
    const char *words[8];
    struct slice input;
    int harmless_status;
};

bool git_is_internal(struct slice path)
{
    for (struct slice part; slice_next(&path, '/', &part);)
        if (slice_is_nocase(part, ".git"))
            return true;
    return false;
}

bool git_is_history(struct slice path)
{
    static const char *const kept[] = {"objects",   "refs",       "logs",      "HEAD",
                                       "ORIG_HEAD", "MERGE_HEAD", "MERGE_MSG", "packed-refs",
                                       "index",     "shallow"};

    if (!slice_strip_prefix(&path, ".git/") || git_is_internal(path) ||
        slice_starts_with(path, "objects/info") || slice_ends_with(path, ".lock"))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        if (path_is_within(path, slice_of(kept[i])))
            return true;
    return slice_starts_with(path, "sharedindex.") || path_is_within(path, SLICE("reftable"));
}

/* Under sudo, a repository's config must not get to run anything as root. */
static int become_owner(const void *context, struct error *error)
{
    const struct stat *folder = context;

    return geteuid() == 0 && folder->st_uid != 0 &&
                   (setgroups(0, NULL) < 0 || setgid(folder->st_gid) < 0 ||
                    setuid(folder->st_uid) < 0)
               ? FAIL_ERRNO(error, "cannot become the folder's owner")
               : 0;
}

static int ask(const struct workspace *workspace, struct question question, struct buffer *answer,
               struct error *error)
{
    CLEANUP(buffer_free) struct buffer complaint = BUFFER_UP_TO(MIB);
    CLEANUP(fd_close)
    int in = file_seal("in", question.input), out = memfd_create("out", MFD_CLOEXEC),
        said = memfd_create("said", MFD_CLOEXEC);
    char program[PATH_MAX], place[2 * PATH_MAX], home[PATH_MAX], repository[96];
    const char *words[WORDS_MAX] = {program, "-C", place, "-c", "core.fsmonitor=false"};
    const bool borrows = workspace->scratch_repository[0] && !question.below &&
                         strcmp(question.words[0], "init") != 0;
    struct stat folder;

    if (file_find_program("git", program, sizeof(program)) < 0 ||
        fstat(workspace->directory, &folder) < 0)
        return FAIL(
            error, -EINVAL,
            "--workspace needs git, to know what to leave out; or use --copy-in and --copy-out");

    const struct passwd *owner =
        geteuid() == 0 && folder.st_uid != 0 ? getpwuid(folder.st_uid) : NULL;
    TEXT_FORMAT(home, "HOME=%s", owner ? owner->pw_dir : getenv("HOME") ? getenv("HOME") : "/");
    TEXT_FORMAT(place, "%s/%s", workspace->path, question.below ? question.below : "");
    TEXT_FORMAT(repository, "GIT_DIR=%s", workspace->scratch_repository);
    memcpy(words + 5, question.words, sizeof(question.words));
    lseek(in, 0, SEEK_SET);

    const pid_t pid = process_start(
        &(struct launch){
            words,
            (const char *const[]){home, "LC_ALL=C", "PATH=/usr/bin:/bin",
                                  borrows ? repository : NULL, "GIT_WORK_TREE=.", NULL},
            (const int[]){in, out, said}, 3, .prepare = become_owner, .context = &folder},
        error);
    const int status = pid < 0 ? pid : process_wait(pid);
    lseek(out, 0, SEEK_SET);
    lseek(said, 0, SEEK_SET);
    if ((status == 0 || status == question.harmless_status) && fd_read_all(out, answer) == 0)
        return 0;
    ignore_result(fd_read_all(said, &complaint));
    return FAIL(error, -EIO, "git %s failed in %s: %.*s", question.words[0], place,
                SLICE_ARGS(slice_trim(buffer_slice(&complaint))));
}

/* An include that is missing is no error to git, so a guest could supply it. */
static void guard_settings(struct workspace *workspace, const char *top, struct slice settings)
{
    struct slice origin, key, value;
    char beside[2 * PATH_MAX];

    while (slice_next(&settings, '\0', &origin) && slice_next(&settings, '\0', &key)) {
        if (!slice_strip_prefix(&origin, "file:"))
            continue;
        guard_path(workspace, top, origin);
        TEXT_FORMAT(beside, "%s/%.*s", slice_starts_with(origin, "/") ? "" : top,
                    SLICE_ARGS(path_parent(origin)));
        if (slice_cut(key, '\n', &key, &value) && slice_starts_with(key, "include"))
            guard_path(workspace, beside, value);
    }
}

int git_find_guarded(struct workspace *workspace, const char *below, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer places = BUFFER_UP_TO(MIB), settings = BUFFER_UP_TO(16 * MIB);
    const char *where = below[0] ? below : NULL;
    struct slice way_up = {0}, hooks = {0};
    char here[2 * PATH_MAX], top[2 * PATH_MAX];

    if (ask(workspace,
            (struct question){where, .words = {"rev-parse", "--show-cdup", "--git-path", "hooks"}},
            &places, error) < 0 ||
        ask(workspace,
            (struct question){where, .words = {"config", "--list", "--show-origin", "-z"}},
            &settings, error) < 0)
        return -EIO;
    slice_cut(buffer_slice(&places), '\n', &way_up, &hooks);
    TEXT_FORMAT(here, "%s/%s", workspace->path, below);
    TEXT_FORMAT(top, "%s%.*s", here, SLICE_ARGS(way_up));
    guard_directory(workspace, here, slice_trim(hooks));
    guard_settings(workspace, top, buffer_slice(&settings));
    return 0;
}

int git_examine(struct workspace *workspace, struct error *error)
{
    CLEANUP(buffer_free) struct buffer answer = BUFFER_UP_TO(MIB);
    struct stat facts;
    int status = ask(
        workspace,
        (struct question){.words = {"rev-parse", "--is-inside-work-tree"}, .harmless_status = 128},
        &answer, error);

    workspace->has_repository =
        fstatat(workspace->directory, ".git", &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(facts.st_mode);
    if (status < 0 || slice_starts_with(buffer_slice(&answer), "true"))
        return status < 0 ? status : git_find_guarded(workspace, "", error);
    workspace->has_repository = false;
    TEXT_COPY(workspace->scratch_repository, SLICE("/tmp/postern-git-XXXXXX"));
    if (!mkdtemp(workspace->scratch_repository) || fstat(workspace->directory, &facts) < 0 ||
        (geteuid() == 0 && chown(workspace->scratch_repository, facts.st_uid, facts.st_gid) < 0))
        return FAIL_ERRNO(error, "cannot make a directory in /tmp");
    return ask(workspace,
               (struct question){
                   .words = {"init", "-q", "--bare", "--template=", workspace->scratch_repository}},
               &answer, error);
}

int git_list_files(const struct workspace *workspace, const char *below, struct buffer *paths,
                   struct error *error)
{
    return ask(
        workspace,
        (struct question){below[0] ? below : NULL, .words = {"ls-files", "-z", "--cached",
                                                             "--others", "--exclude-standard"}},
        paths, error);
}

int git_find_ignored(const struct workspace *workspace, struct slice candidates,
                     struct buffer *ignored, struct error *error)
{
    return ask(
        workspace,
        (struct question){NULL, {"check-ignore", "-z", "--stdin", "--no-index"}, candidates, 1},
        ignored, error);
}

static void add_quoted(struct buffer *text, struct slice value)
{
    buffer_add_text(text, "\"");
    for (size_t i = 0; i < value.size; i++)
        buffer_format(text, value.data[i] == '"' || value.data[i] == '\\' ? "\\%c" : "%c",
                      value.data[i] == '\n' ? ' ' : value.data[i]);
    buffer_add_text(text, "\"");
}

static void add_setting(struct buffer *text, struct slice key, struct slice value)
{
    struct slice section = key, name = key, subsection = {0}, scheme = value, rest = {0}, host;
    char url[2 * KIB];

    slice_cut_last(key, '.', &section, &name);
    slice_cut(section, '.', &section, &subsection);
    if (slice_starts_with(value, "http") && slice_cut(value, ':', &scheme, &rest) &&
        slice_cut_last(rest, '@', NULL, &host) &&
        TEXT_FORMAT(url, "%.*s://%.*s", SLICE_ARGS(scheme), SLICE_ARGS(host)))
        value = slice_of(url);
    buffer_format(text, "[%.*s%s", SLICE_ARGS(section), subsection.size ? " " : "");
    if (subsection.size > 0)
        add_quoted(text, subsection);
    buffer_format(text, "]\n\t%.*s = ", SLICE_ARGS(name));
    add_quoted(text, value);
    buffer_add_text(text, "\n");
}

int git_write_config(const struct workspace *workspace, struct buffer *text, struct error *error)
{
    static const char *const passed[] = {
        "core.repositoryformatversion",
        "core.filemode",
        "core.autocrlf",
        "extensions.objectformat",
        "extensions.refstorage",
        "user.name",
        "user.email",
        "branch.*.remote",
        "branch.*.merge",
        "remote.*.url",
        "remote.*.fetch",
    };
    CLEANUP(buffer_free) struct buffer settings = BUFFER_UP_TO(16 * MIB);
    const int status =
        ask(workspace, (struct question){.words = {"config", "--list", "-z"}}, &settings, error);
    char name[KIB];

    for (struct slice rest = buffer_slice(&settings), key, value; slice_next(&rest, '\0', &key);)
        if (slice_cut(key, '\n', &key, &value) && TEXT_COPY(name, key))
            for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
                if (fnmatch(passed[i], name, 0) == 0)
                    add_setting(text, key, value);
    return status;
}
