/*
 * Both directions write a script for `git fast-import`, in which the Nth commit has the mark ":N".
 */
#include "cli/workspace/git/rewrite.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/workspace/git/filter.h"
#include "cli/workspace/git/settings.h"
#include "lib/base/file.h"

#define SCRIPT_MAX (2 * PATH_LIST_MAX)
#define MARKS "scratch/marks"
#define BRANCH "refs/heads/rewritten"
#define SUBFOLDER_HISTORY_MAX "1000"

struct raw_commit {
    struct git_oid name;
    struct slice header, message;
};

/* For each object, `git cat-file --batch` prints "NAME TYPE SIZE", the contents and a newline. */
static bool next_commit(struct slice *rest, struct raw_commit *commit)
{
    struct slice line, name, size_text;
    uint64_t size;

    if (!slice_cut(*rest, '\n', &line, rest) || !slice_cut(line, ' ', &name, NULL) ||
        !slice_cut_last(line, ' ', NULL, &size_text) ||
        slice_to_number(size_text, 10, rest->size, &size) < 0)
        return false;

    const struct slice object = slice_head(*rest, size);
    const char *gap = memmem(object.data, object.size, "\n\n", 2);
    commit->name = oid_parse(name);
    commit->header = slice_head(object, gap ? (size_t)(gap - object.data) : object.size);
    commit->message = slice_skip(object, commit->header.size + 2);
    *rest = slice_skip(*rest, size + 1);
    return true;
}

static bool next_field(struct slice *header, const char *start, struct slice *value)
{
    while (slice_next(header, '\n', value))
        if (slice_strip_prefix(value, start))
            return true;
    return false;
}

/* Writes a commit up to its parents. A signature is dropped, because it would no longer verify. */
static void write_commit_start(const struct raw_commit *commit, size_t mark, struct buffer *script)
{
    static const char *const fields[] = {"author ", "committer ", "encoding "};

    buffer_format(script, "reset " BRANCH "\ncommit " BRANCH "\nmark :%zu\n", mark);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        struct slice header = commit->header, value;
        if (next_field(&header, fields[i], &value))
            buffer_format(script, "%s%.*s\n", fields[i], SLICE_ARGS(value));
    }
    buffer_format(script, "data %zu\n", commit->message.size);
    buffer_add(script, commit->message);
    buffer_add_text(script, "\n");
}

static void write_path(const char *prefix, struct slice path, struct buffer *script)
{
    const struct path_buffer full_path = path_join(prefix, path);

    buffer_add_text(script, "\"");
    for (const char *each = full_path.text; *each; each++)
        buffer_format(script, *each == '"' || *each == '\\' || *each == '\n' ? "\\%03o" : "%c",
                      *each);
    buffer_add_text(script, "\"\n");
}

/* Gives a new array of the created commits, in the order of their marks. */
static int run_script(const struct git_repository *repository, const struct buffer *script,
                      json_t **commits, struct error *error)
{
    CLEANUP(buffer_free) struct buffer marks = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(fd_close) int scratch = folder_make_directory(repository->folder, "scratch", error);
    char flag[PATH_MAX + 32];

    if (script->failed)
        return FAIL(error, -EFBIG, "the commits to rewrite are too large");
    TEXT_FORMAT(flag, "--export-marks=%s", folder_locate(repository->folder, MARKS).text);
    if (scratch < 0 || git_run(&repository->store,
                               GIT_WITH_INPUT(buffer_slice(script), "fast-import", "--quiet",
                                              "--force", "--date-format=raw-permissive", flag),
                               NULL, error) < 0)
        return -EIO;
    if (file_read(repository->folder->state, MARKS, &marks) < 0)
        return FAIL(error, -EIO, "git fast-import named no commits");
    *commits = json_array();
    for (struct slice rest = buffer_slice(&marks), line; slice_next(&rest, '\n', &line);)
        if (slice_cut(line, ' ', NULL, &line))
            json_array_append_new(*commits, json_bytes(line));
    return 0;
}

struct fast_import {
    const struct git_repository *repository;
    const json_t *map;
    json_t *filters; /* host work tree path -> filter name */
    json_t *cleaned; /* "BLOB PATH" -> cleaned blob */
    json_t *marks;   /* guest commit -> ":N", in the order of the script */
    struct buffer script;
};

static void release_import(struct fast_import *import)
{
    json_decref(import->filters);
    json_decref(import->cleaned);
    json_decref(import->marks);
    buffer_free(&import->script);
}

static void drop_unconfigured_filters(struct fast_import *import)
{
    const char *path;
    json_t *name;
    void *next;
    char keys[2 * KIB];

    json_object_foreach_safe(import->filters, next, path, name) {
        TEXT_FORMAT(keys, "filter.%1$s.clean filter.%1$s.process", json_string_value(name));
        if (settings_find(buffer_slice(&import->repository->settings), keys).size == 0)
            json_object_del(import->filters, path);
    }
}

static int find_filters(struct fast_import *import, const struct git_context *guest,
                        struct slice differences, struct error *error)
{
    const struct git_repository *repository = import->repository;
    CLEANUP(buffer_free)
    struct buffer guest_paths = BUFFER_UP_TO(PATH_LIST_MAX),
                  host_paths = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(json_release) json_t *guest_filters = json_object();
    const char *path;
    json_t *name;

    if (!repository_has_filter_drivers(repository))
        return 0;
    for (struct git_difference each; git_next_difference(&differences, &each);) {
        path_list_add(&guest_paths, each.path);
        path_list_add(&host_paths, slice_of(path_join(repository->prefix, each.path).text));
    }
    if (host_paths.failed)
        return FAIL_MEMORY(error);
    if (filter_find(guest, buffer_slice(&guest_paths), true, guest_filters, error) < 0)
        return -EIO;
    json_object_foreach(guest_filters, path, name)
        map_put(import->filters, slice_of(path_join(repository->prefix, slice_of(path)).text),
                json_incref(name));
    if (filter_find(&repository->host, buffer_slice(&host_paths), false, import->filters, error) <
        0)
        return -EIO;
    drop_unconfigured_filters(import);
    return 0;
}

static int apply_clean_filter(struct fast_import *import, struct git_difference *difference,
                              struct error *error)
{
    const struct path_buffer path = path_join(import->repository->prefix, difference->path);
    const char *filter = json_text(import->filters, path.text);
    char key[PATH_MAX + sizeof(struct git_oid)];

    if (!filter[0] || !S_ISREG(difference->new_mode))
        return 0;
    TEXT_FORMAT(key, "%s %s", difference->new.text, path.text);
    if (!json_object_get(import->cleaned, key)) {
        if (filter_clean(import->repository, filter, slice_of(path.text), &difference->new, error) <
            0)
            return -EIO;
        map_put_text(import->cleaned, key, difference->new.text);
    }
    difference->new = refs_find(import->cleaned, key);
    return 0;
}

/* Returns whether any parent has a different id on the host. */
static bool write_parents(struct fast_import *import, const struct raw_commit *commit)
{
    const char *verb = "from";
    bool differs = false;

    for (struct slice header = commit->header, value; next_field(&header, "parent ", &value);
         verb = "merge") {
        const struct git_oid parent = oid_parse(value), mapped = rewrite_find(import->map, &parent);
        const char *mark = json_text(import->marks, parent.text);
        buffer_format(&import->script, "%s %s\n", verb, mark[0] ? mark : mapped.text);
        differs |= mark[0] || !oid_equal(&mapped, &parent);
    }
    return differs;
}

/* Writes a commit as a diff against its first parent. Drops it again if its id would not change. */
static int add_commit(struct fast_import *import, const struct raw_commit *commit,
                      struct slice differences, struct error *error)
{
    const char *prefix = import->repository->prefix;
    const size_t start = buffer_size(&import->script), mark = json_object_size(import->marks) + 1;
    struct slice rest = differences;
    struct git_difference each;

    write_commit_start(commit, mark, &import->script);

    bool differs = write_parents(import, commit) || prefix[0];
    while (git_next_difference(&rest, &each)) {
        if (each.new_mode == 0) {
            buffer_add_text(&import->script, "D ");
            write_path(prefix, each.path, &import->script);
        }
    }
    while (git_next_difference(&differences, &each)) {
        const struct git_oid original = each.new;
        if (each.new_mode == 0)
            continue;
        if (apply_clean_filter(import, &each, error) < 0)
            return -EIO;
        differs |= !oid_equal(&original, &each.new);
        buffer_format(&import->script, "M %o %s ", each.new_mode, each.new.text);
        write_path(prefix, each.path, &import->script);
    }
    if (differs)
        json_object_set_new(import->marks, commit->name.text, json_sprintf(":%zu", mark));
    else
        buffer_truncate(&import->script, start);
    return 0;
}

/* `git diff-tree --stdin --always` prints each commit's id, and then its differences. */
static struct slice take_differences(struct slice *rest)
{
    struct slice field;

    slice_next(rest, '\0', &field);

    const struct slice all = *rest;
    while (slice_starts_with(*rest, ":") && slice_next(rest, '\0', &field))
        slice_next(rest, '\0', &field);
    return slice_head(all, all.size - rest->size);
}

/*
 * For each commit that is not in `map`, adds its id to `names`, and "ID FIRST_PARENT" to `pairs`.
 */
static void choose_commits(struct slice lines, const json_t *map, struct buffer *names,
                           struct buffer *pairs)
{
    for (struct slice line, name, parent; slice_next(&lines, '\n', &line);) {
        parent = SLICE("");
        if (!slice_next_word(&line, &name) || map_find(map, name))
            continue;
        slice_next_word(&line, &parent);
        buffer_format(names, "%.*s\n", SLICE_ARGS(name));
        buffer_format(pairs, "%.*s%s%.*s\n", SLICE_ARGS(name), parent.size ? " " : "",
                      SLICE_ARGS(parent));
    }
}

static int finish_import(struct fast_import *import, json_t *map, struct error *error)
{
    CLEANUP(json_release) json_t *new_commits = NULL;
    const char *name;
    json_t *mark;
    size_t i = 0;

    if (json_object_size(import->marks) == 0)
        return 0;
    if (run_script(import->repository, &import->script, &new_commits, error) < 0)
        return -EIO;
    json_object_foreach(import->marks, name, mark)
        if (json_object_set(map, name, json_array_get(new_commits, i++)) < 0)
            return FAIL(error, -EIO, "git fast-import named too few commits");
    return 0;
}

int rewrite_for_host(const struct git_repository *repository, const struct git_context *guest,
                     struct slice revisions, json_t *map, struct error *error)
{
    const struct git_context *store = &repository->store;
    CLEANUP(buffer_free)
    struct buffer lines = BUFFER_UP_TO(PATH_LIST_MAX), names = BUFFER_UP_TO(PATH_LIST_MAX),
                  pairs = BUFFER_UP_TO(PATH_LIST_MAX), objects = BUFFER_UP_TO(PATH_LIST_MAX),
                  differences = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(release_import)
    struct fast_import import = {repository,    map,           json_object(),
                                 json_object(), json_object(), BUFFER_UP_TO(SCRIPT_MAX)};
    const bool is_translated = repository->prefix[0] || json_object_size(map) > 0;

    if (!is_translated && !repository_has_filter_drivers(repository))
        return 0;
    if (git_run(store,
                GIT_WITH_INPUT(revisions, "rev-list", "--ignore-missing", "--stdin", "--topo-order",
                               "--reverse", "--parents"),
                &lines, error) < 0)
        return -EIO;
    choose_commits(buffer_slice(&lines), map, &names, &pairs);
    if (git_run(store,
                GIT_WITH_INPUT(buffer_slice(&pairs), "diff-tree", "--stdin", "--always", "--root",
                               "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"),
                &differences, error) < 0 ||
        find_filters(&import, guest, buffer_slice(&differences), error) < 0)
        return -EIO;
    if (!is_translated && json_object_size(import.filters) == 0)
        return 0;
    if (git_run(store, GIT_WITH_INPUT(buffer_slice(&names), "cat-file", "--batch"), &objects,
                error) < 0)
        return -EIO;

    struct slice unread = buffer_slice(&objects), rest = buffer_slice(&differences);
    for (struct raw_commit commit; next_commit(&unread, &commit);)
        if (add_commit(&import, &commit, take_differences(&rest), error) < 0)
            return -EIO;
    return finish_import(&import, map, error);
}

int rewrite_tree_for_guest(const struct git_repository *repository, const struct git_oid *tree,
                           struct git_oid *rewritten, struct error *error)
{
    char revision[PATH_MAX + sizeof(struct git_oid)];

    TEXT_FORMAT(revision, "%s:%s", tree->text, repository->prefix);
    *rewritten = (struct git_oid){""};
    if (tree->text[0] && git_resolve(&repository->store, revision, rewritten, error) < 0)
        return -EIO;
    return rewritten->text[0] ? 0 : git_find_tree(&repository->store, rewritten, rewritten, error);
}

/*
 * Lists the first-parent commits that change the prefix. For a partial clone it lists only the
 * latest, because the files of older commits may be missing.
 */
static int list_history(const struct git_repository *repository, const struct git_oid *since,
                        const struct git_oid *tip, struct buffer *names, struct error *error)
{
    char range[3 * sizeof(struct git_oid)], pathspec[PATH_MAX + 16];

    TEXT_FORMAT(range, "%s%s%s", since->text, since->text[0] ? ".." : "", tip->text);
    TEXT_FORMAT(pathspec, ":(top,literal)%s", repository->prefix);
    return git_run(&repository->store,
                   GIT("rev-list", "--first-parent", "--reverse", "--max-count",
                       repository_is_partial(repository) ? "1" : SUBFOLDER_HISTORY_MAX, range, "--",
                       repository->prefix[0] ? pathspec : NULL),
                   names, error);
}

/* Each line of `trees` is "ID TYPE" for the prefix in that commit, or says that it is missing. */
static void write_history(struct slice objects, struct slice trees, const struct git_oid *after,
                          struct buffer *script)
{
    struct raw_commit commit;
    struct slice tree;

    for (size_t mark = 1; next_commit(&objects, &commit) && slice_next(&trees, '\n', &tree);
         mark++) {
        write_commit_start(&commit, mark, script);
        if (mark > 1)
            buffer_format(script, "from :%zu\n", mark - 1);
        else if (after->text[0])
            buffer_format(script, "from %s\n", after->text);
        if (slice_strip_suffix(&tree, " tree"))
            buffer_format(script, "M 040000 %.*s \"\"\n", SLICE_ARGS(tree));
        else
            buffer_add_text(script, "deleteall\n");
    }
}

static int copy_history(const struct git_repository *repository, struct slice names,
                        const struct git_oid *after, json_t **new_commits, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer objects = BUFFER_UP_TO(PATH_LIST_MAX), specifiers = BUFFER_UP_TO(PATH_LIST_MAX),
                  trees = BUFFER_UP_TO(PATH_LIST_MAX), script = BUFFER_UP_TO(SCRIPT_MAX);

    for (struct slice rest = names, name; slice_next(&rest, '\n', &name);)
        buffer_format(&specifiers, "%.*s:%s\n", SLICE_ARGS(name), repository->prefix);
    if (git_run(&repository->store, GIT_WITH_INPUT(names, "cat-file", "--batch"), &objects, error) <
            0 ||
        git_run(&repository->store,
                GIT_WITH_INPUT(buffer_slice(&specifiers), "cat-file",
                               "--batch-check=%(objectname) %(objecttype)"),
                &trees, error) < 0)
        return -EIO;
    write_history(buffer_slice(&objects), buffer_slice(&trees), after, &script);
    return run_script(repository, &script, new_commits, error);
}

int rewrite_for_guest(const struct git_repository *repository, const struct git_oid *after,
                      const struct git_oid *tip, json_t *map, struct git_oid *rewritten,
                      struct error *error)
{
    CLEANUP(buffer_free) struct buffer names = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(json_release) json_t *new_commits = NULL;
    struct git_oid start = *after, since = rewrite_find(map, after);
    struct slice rest, name;

    if (!git_is_ancestor(&repository->store, &since, tip))
        start = since = (struct git_oid){""};
    *rewritten = *tip;
    if (!tip->text[0] || (!repository->prefix[0] && oid_equal(&start, &since)))
        return 0;
    if (list_history(repository, &since, tip, &names, error) < 0 ||
        (buffer_size(&names) > 0 &&
         copy_history(repository, buffer_slice(&names), &start, &new_commits, error) < 0))
        return -EIO;
    *rewritten = start;
    rest = buffer_slice(&names);
    for (size_t i = 0; slice_next(&rest, '\n', &name); i++) {
        *rewritten = oid_parse(json_slice(json_array_get(new_commits, i)));
        map_put(map, slice_of(rewritten->text), json_bytes(name));
    }
    /* Map the last copied commit to `tip`: later commits change nothing that the guest sees. */
    if (rewritten->text[0])
        map_put_text(map, rewritten->text, tip->text);
    return 0;
}
