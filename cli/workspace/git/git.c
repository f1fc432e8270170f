#include "cli/workspace/git/git.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/base/interrupt.h"
#include "lib/base/file.h"
#include "lib/confine/process.h"

/* A few crafted objects from a guest can expand to billions of files. */
#define GIT_MEMORY_MAX (8 * GIB)

enum {
    GIT_SECONDS_MAX = 3600,
    WORDS_MAX = 48,
    VARIABLES_MAX = 32,
};

static const char *const fixed_settings[] = {
    "core.fsmonitor=false",   "core.hooksPath=/dev/null", "gc.auto=0",
    "maintenance.auto=false", "protocol.allow=never",     "protocol.file.allow=always",
};

static const char *const fixed_variables[] = {
    "LC_ALL=C",
    "GIT_OPTIONAL_LOCKS=0",
    "GIT_NO_LAZY_FETCH=1",
    "GIT_NO_REPLACE_OBJECTS=1",
    "GIT_TERMINAL_PROMPT=0",
};

struct git_context git_in_directory(const struct host_folder *folder, const char *directory)
{
    struct git_context git = {.folder = folder};

    TEXT_COPY(git.directory, slice_of(directory));
    return git;
}

struct git_context git_at_top(const struct host_folder *folder, const char *path)
{
    CLEANUP(buffer_free) struct buffer top = BUFFER_UP_TO(PATH_MAX);
    struct git_context git = git_in_directory(folder, path_join(folder->path, slice_of(path)).text);

    if (git_run(&git, GIT("rev-parse", "--show-toplevel"), &top, &(struct error){0}) == 0)
        TEXT_COPY(git.directory, slice_head(buffer_slice(&top), buffer_size(&top) - 1));
    return git;
}

int git_make_bare(const struct host_folder *folder, const char *path, const char *config,
                  struct git_context *git, struct error *error)
{
    static const char *const directories[] = {"objects/info", "objects/pack", "refs/heads"};
    char text[KIB];

    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        CLEANUP(fd_close)
        int made =
            folder_make_directory(folder, path_join(path, slice_of(directories[i])).text, error);
        if (made < 0)
            return made;
    }
    *git = git_in_directory(folder, folder_locate(folder, path).text);
    TEXT_COPY(git->git_directory, slice_of(git->directory));
    git->ignores_user_config = true;
    TEXT_FORMAT(text, "[core]\n\trepositoryformatversion = 1\n\tbare = true\n%s", config);

    const int status =
        folder_write(folder, path_join(path, SLICE("config")).text, slice_of(text), error);
    return status < 0 ? status
                      : folder_write(folder, path_join(path, SLICE("HEAD")).text,
                                     SLICE("ref: refs/heads/main\n"), error);
}

/*
 * Runs in the child. Drops root, so that under sudo a repository's config cannot run code as root.
 */
static int prepare_child(const void *context, struct error *error)
{
    const struct host_folder *folder = context;

    alarm(GIT_SECONDS_MAX);
    setrlimit(RLIMIT_DATA, &(struct rlimit){GIT_MEMORY_MAX, GIT_MEMORY_MAX});
    if (folder->owner != (uid_t)-1 &&
        (setgroups(0, NULL) < 0 || setgid(folder->group) < 0 || setuid(folder->owner) < 0))
        return FAIL_ERRNO(error, "cannot become the folder's owner");
    return 0;
}

static void add_variable(struct buffer *list, const char *name, const char *value)
{
    if (value && value[0]) {
        buffer_format(list, "%s=%s", name, value);
        buffer_add_integer(list, 0, 1);
    }
}

static void list_variables(const struct git_context *git, const struct git_call *call,
                           struct buffer *list)
{
    static const char *const user_variables[] = {"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
                                                 "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"};

    for (size_t i = 0; i < ARRAY_SIZE(fixed_variables); i++)
        path_list_add(list, slice_of(fixed_variables[i]));
    add_variable(list, "PATH", getenv("PATH"));
    add_variable(list, "GIT_DIR", git->git_directory);
    add_variable(list, "GIT_WORK_TREE", git->has_work_tree ? git->directory : NULL);
    add_variable(list, "GIT_OBJECT_DIRECTORY", git->objects);
    add_variable(list, "GIT_INDEX_FILE", call->index);
    if (git->ignores_user_config) {
        add_variable(list, "GIT_CONFIG_NOSYSTEM", "1");
        add_variable(list, "GIT_ATTR_NOSYSTEM", "1");
        return;
    }
    add_variable(list, "HOME", git->folder->home);
    for (size_t i = 0; git->folder->owner == (uid_t)-1 && i < ARRAY_SIZE(user_variables); i++)
        add_variable(list, user_variables[i], getenv(user_variables[i]));
}

static pid_t start_git(const struct git_context *git, const struct git_call *call,
                       const int streams[3], struct error *error)
{
    CLEANUP(buffer_free) struct buffer list = BUFFER_UP_TO(MIB);
    char program[PATH_MAX];
    const char *words[WORDS_MAX] = {program, "-C", git->directory};
    const char *variables[VARIABLES_MAX] = {0};
    size_t count = 3;

    if (file_find_program("git", program, sizeof(program)) < 0)
        return FAIL(error, -EINVAL,
                    "a workspace needs git, to know what to leave out; install it, or use "
                    "--copy-in and --copy-out");
    for (size_t i = 0; i < ARRAY_SIZE(fixed_settings); i++) {
        words[count++] = "-c";
        words[count++] = fixed_settings[i];
    }
    memcpy(words + count, call->words, sizeof(call->words));
    list_variables(git, call, &list);
    count = 0;
    for (struct slice rest = buffer_slice(&list), each; slice_next(&rest, '\0', &each);)
        variables[count++] = each.data;
    if (list.failed)
        return FAIL_MEMORY(error);
    return process_start(
        &(struct process_options){
            words, variables, (const int[]){streams[0], streams[1], streams[2], git->folder->lock},
            4, .own_session = true, .prepare = prepare_child, .context = git->folder},
        error);
}

static const char *subcommand_of(const struct git_call *call)
{
    size_t i = 0;

    while (strcmp(call->words[i], "-c") == 0)
        i += 2;
    return call->words[i];
}

/* git's stderr may quote text from a guest, so make it one printable line. */
static int describe_failure(const struct git_call *call, int stderr_file, int status,
                            struct error *error)
{
    char text[500], printable[sizeof(text)];
    const ssize_t size = pread(stderr_file, text, sizeof(text), 0);
    const struct slice message = slice_trim((struct slice){text, (size_t)MAX(size, 0)});

    for (ssize_t i = 0; i < size; i++)
        if (text[i] == '\n')
            text[i] = ' ';
    text_copy_printable(printable, sizeof(printable), message);
    return printable[0]
               ? FAIL(error, -EIO, "git %s failed: %s", subcommand_of(call), printable)
               : FAIL(error, -EIO, "git %s failed with status %d", subcommand_of(call), status);
}

int git_run(const struct git_context *git, struct git_call call, struct buffer *output,
            struct error *error)
{
    CLEANUP(fd_close)
    int input = call.input_file ? fd_duplicate(call.input_file) : file_seal("input", call.input);
    CLEANUP(fd_close) int stderr_file = memfd_create("said", MFD_CLOEXEC);
    int ends[2] = {-1, call.output ? call.output : -1};

    if (input < 0 || stderr_file < 0 || lseek(input, 0, SEEK_SET) < 0 ||
        (output && pipe2(ends, O_CLOEXEC) < 0))
        return FAIL_ERRNO(error, "cannot run git");

    const pid_t pid = start_git(git, &call, (const int[]){input, ends[1], stderr_file}, error);
    int read_status = 0;
    interrupt_set_child(MAX(pid, 0));
    if (output) {
        fd_close(&ends[1]);
        read_status = pid < 0 ? 0 : fd_read_all(ends[0], output);
        fd_close(&ends[0]);
    }
    if (pid < 0)
        return pid;
    if (read_status < 0)
        kill(-pid, SIGTERM);

    const int status = process_wait(pid);
    interrupt_set_child(0);
    if (read_status < 0)
        return FAIL(error, -EFBIG, "git %s gave over %zu MiB", subcommand_of(&call),
                    output->limit / MIB);
    return status == 0 || status == call.tolerated_status
               ? status
               : describe_failure(&call, stderr_file, status, error);
}

struct git_oid oid_parse(struct slice text)
{
    struct git_oid oid = {""};

    if ((text.size == 40 || text.size == 64) && TEXT_COPY(oid.text, text) &&
        strspn(oid.text, "0123456789abcdef") == text.size && strspn(oid.text, "0") < text.size)
        return oid;
    return (struct git_oid){""};
}

int git_get_oid(const struct git_context *git, struct git_call call, struct git_oid *oid,
                struct error *error)
{
    CLEANUP(buffer_free) struct buffer output = BUFFER_UP_TO(MIB);
    const int status = git_run(git, call, &output, error);

    *oid = oid_parse(status == 0 ? slice_trim(buffer_slice(&output)) : SLICE(""));
    return MIN(status, 0);
}

int git_resolve(const struct git_context *git, const char *revision, struct git_oid *oid,
                struct error *error)
{
    struct git_call call = GIT("rev-parse", "--quiet", "--verify", revision);

    call.tolerated_status = 1;
    return git_get_oid(git, call, oid, error);
}

int git_find_tree(const struct git_context *git, const struct git_oid *commit, struct git_oid *tree,
                  struct error *error)
{
    char revision[96];

    TEXT_FORMAT(revision, "%s^{tree}", commit->text);
    return git_get_oid(git,
                       commit->text[0] ? GIT("rev-parse", "--verify", revision)
                                       : GIT("hash-object", "-t", "tree", "--stdin"),
                       tree, error);
}

bool git_is_ancestor(const struct git_context *git, const struct git_oid *ancestor,
                     const struct git_oid *commit)
{
    if (!ancestor->text[0] || oid_equal(ancestor, commit))
        return true;
    return commit->text[0] &&
           git_run(git, GIT("merge-base", "--is-ancestor", ancestor->text, commit->text), NULL,
                   &(struct error){0}) == 0;
}

static unsigned take_mode(struct slice *rest)
{
    struct slice word = {0};
    uint64_t mode = 0;

    slice_next_word(rest, &word);
    ignore_result(slice_to_number(word, 8, UINT16_MAX, &mode));
    return (unsigned)mode;
}

static struct git_oid take_oid(struct slice *rest)
{
    struct slice word = {0};

    slice_next_word(rest, &word);
    return oid_parse(word);
}

/* Each entry is ":OLD_MODE NEW_MODE OLD NEW STATUS", a NUL, the path and another NUL. */
bool git_next_difference(struct slice *rest, struct git_difference *difference)
{
    for (struct slice fields; slice_next(rest, '\0', &fields);) {
        fields = slice_trim(fields);
        if (!slice_strip_prefix(&fields, ":"))
            continue;
        difference->old_mode = take_mode(&fields);
        difference->new_mode = take_mode(&fields);
        difference->old = take_oid(&fields);
        difference->new = take_oid(&fields);
        difference->is_unmerged = slice_is(slice_trim(fields), "U");
        return slice_next(rest, '\0', &difference->path);
    }
    return false;
}

int git_compare(const struct git_context *git, const struct git_oid *old, const struct git_oid *new,
                struct buffer *differences, struct error *error)
{
    struct git_oid sides[] = {*old, *new};

    if (oid_equal(old, new))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
        if (!sides[i].text[0] && git_find_tree(git, &(struct git_oid){""}, &sides[i], error) < 0)
            return -EIO;
    return git_run(git,
                   GIT("diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none",
                       sides[0].text, sides[1].text),
                   differences, error);
}
