/* Fetches a guest's commits into the store, and plans the move of the host's HEAD and index. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/workspace/git/rewrite.h"
#include "cli/workspace/git/settings.h"
#include "cli/workspace/pull/pull.h"
#include "lib/base/file.h"
#include "lib/files/git_path.h"
#include "lib/files/held.h"

#define PACK "scratch/incoming.pack"
#define COMPARED_SIZE_MAX (16 * MIB) /* a larger blob at a held path is held without comparison */

enum {
    REPOSITORIES_MAX = 1000,
    HELD_BLOB_CACHE_MAX = 1000, /* blobs compared with host files; any more are simply held */
    PACK_HEADER_SIZE = 12,
};

static const struct host_folder *folder_of(const struct incoming_repository *incoming)
{
    return &incoming->pull->session->folder;
}

/*
 * Creates a host repository for one that the guest created. It has git's default config, plus the
 * guest's safe remote settings.
 */
static int make_repository(struct incoming_repository *incoming, const char *path, size_t number,
                           struct error *error)
{
    const struct host_folder *folder = folder_of(incoming);
    CLEANUP(buffer_free) struct buffer settings = BUFFER_UP_TO(MIB), config = BUFFER_UP_TO(2 * MIB);

    ignore_result(mirror_read_settings(&incoming->mirror, folder, &settings, &(struct error){0}));
    TEXT_FORMAT(incoming->new_repository, "scratch/new/%zu", number);
    folder_remove(folder, incoming->new_repository);

    CLEANUP(fd_close)
    int work_tree = folder_make_directory(folder, incoming->new_repository, error);
    const struct git_context git =
        git_in_directory(folder, folder_locate(folder, incoming->new_repository).text);
    const bool is_sha256 =
        slice_is(settings_find(buffer_slice(&settings), "extensions.objectformat"), "sha256");
    if (work_tree < 0 || git_run(&git,
                                 GIT("init", "--quiet",
                                     is_sha256 ? "--object-format=sha256" : "--object-format=sha1"),
                                 NULL, error) < 0)
        return -EIO;
    ignore_result(file_read(work_tree, ".git/config", &config));

    struct slice rest = buffer_slice(&settings);
    for (struct git_setting setting; settings_next(&rest, &setting);)
        if (setting_is_safe_for_host(&setting))
            setting_write(&setting, &config);
    if (folder_write(folder, path_join(incoming->new_repository, SLICE(".git/config")).text,
                     buffer_slice(&config), error) < 0)
        return -EIO;
    return repository_open(&incoming->repository, folder, git.directory, path, error) > 0
               ? 0
               : FAIL(error, -EIO, "git cannot use the repository that it has made");
}

/* Returns 1, or 0 if the host has a ".git" there that git cannot use. */
static int open_repository(struct incoming_repository *incoming, const struct file_change *top,
                           size_t number, struct error *error)
{
    const struct workspace_session *session = incoming->pull->session;
    const struct path_buffer path = path_join("", path_parent(top->path));
    json_t *record = json_object_get(session_repositories(session), path.text);
    const int found =
        repository_open_in_folder(&incoming->repository, &session->folder, path.text, error);

    if (found < 0)
        return found;
    if (!found || (incoming->repository.prefix[0] && !record)) {
        if (local_file_kind(session->folder.directory, top->path) != MANIFEST_ABSENT)
            return 0;
        repository_release(&incoming->repository);
        if (make_repository(incoming, path.text, number, error) < 0)
            return -EIO;
        record = NULL;
    }
    incoming->record = record ? json_deep_copy(record) : json_pack("{s{} s{}}", "refs", "map");
    if (repository_open_store(&incoming->repository, session->id, error) < 0 ||
        repository_read_state(&incoming->repository, &incoming->host, error) < 0)
        return -EIO;
    if (!record) {
        struct git_checkout empty = {0};
        TEXT_COPY(empty.branch, slice_of(incoming->host.checkout.branch));
        json_object_set_new(incoming->record, "host_base", checkout_to_json(&empty));
        json_object_set_new(incoming->record, "guest_base", checkout_to_json(&empty));
    }
    return 1;
}

/*
 * Remote-tracking refs are not the guest's own work, so they are pulled only for a new repository.
 */
static bool should_pull_ref(const struct incoming_repository *incoming, const char *name)
{
    const struct slice ref = slice_of(name);

    if (slice_starts_with(ref, REFS_REMOTES))
        return incoming->new_repository[0] && !slice_ends_with(ref, "/HEAD");
    return slice_starts_with(ref, "refs/") && !slice_is(ref, "refs/stash") &&
           !slice_starts_with(ref, "refs/bisect/") && !slice_starts_with(ref, "refs/rewritten/");
}

/* Wraps the guest's index in a commit. The fixed date makes the same index give the same commit. */
static int commit_index(struct incoming_repository *incoming, struct error *error)
{
    const struct git_checkout *guest = &incoming->mirror.state.checkout;
    static const char signature[] = "Postern <postern@localhost> 0 +0000";
    char text[KIB];

    TEXT_FORMAT(text, "tree %s\n%s%s%sauthor %s\ncommitter %s\n\nThe index of %s\n",
                guest->index.text, guest->commit.text[0] ? "parent " : "", guest->commit.text,
                guest->commit.text[0] ? "\n" : "", signature, signature,
                incoming->pull->session->name);
    return git_get_oid(
        &incoming->mirror.git,
        GIT_WITH_INPUT(slice_of(text), "hash-object", "-t", "commit", "-w", "--stdin"),
        &incoming->index_commit, error);
}

/*
 * Adds the HEADs of linked work trees. Reports each work tree outside the workspace, because a pull
 * cannot reach its uncommitted files.
 */
static void list_work_trees(struct incoming_repository *incoming)
{
    struct workspace_pull *pull = incoming->pull;
    const struct slice workspace = slice_of(pull->session->remote.path);
    CLEANUP(json_release) json_t *heads = json_object(), *paths = json_object();
    const char *name;
    json_t *value;

    mirror_list_work_trees(&incoming->mirror, folder_of(incoming), heads, paths);
    json_object_foreach(heads, name, value)
        if (!json_object_get(json_object_get(incoming->record, "refs"), name))
            map_put(incoming->changed_refs, slice_of(name), json_incref(value));
    json_object_foreach(paths, name, value) {
        if (path_is_within(slice_of(name), workspace))
            continue;
        report_add(
            &pull->report, REPORT_WAITING, slice_of(name),
            "a work tree outside the workspace; 'postern cp' takes what it has not committed");
        pull->leaves_work = incoming->needs_another_pull = true;
    }
}

/* Fills `changed_refs`, still with the guest's ids. Adds each object to fetch to the set `tips`. */
static int list_tips(struct incoming_repository *incoming, json_t *tips, struct error *error)
{
    const struct git_state *guest = &incoming->mirror.state;
    const struct git_checkout base =
        checkout_from_json(json_object_get(incoming->record, "guest_base"));
    const json_t *known = json_object_get(incoming->record, "refs");
    CLEANUP(json_release) json_t *stashes = json_object();
    const char *name;
    json_t *value;
    char stash[64];

    json_object_foreach(guest->refs, name, value)
        if (should_pull_ref(incoming, name) && !json_equal(value, json_object_get(known, name)))
            map_put(incoming->changed_refs, slice_of(name), json_incref(value));
    list_work_trees(incoming);
    mirror_list_stashes(&incoming->mirror, stashes);
    json_object_foreach(stashes, name, value)
        if (TEXT_FORMAT(stash, "refs/stash/%.12s", name) && !json_object_get(known, stash))
            map_put_text(incoming->changed_refs, stash, name);
    json_object_foreach(incoming->changed_refs, name, value)
        map_put(tips, json_slice(value), json_true());

    const bool has_new_commit = !oid_equal(&guest->checkout.commit, &base.commit);
    if (has_new_commit && guest->checkout.commit.text[0])
        map_put(tips, slice_of(guest->checkout.commit.text), json_true());
    if (!guest->checkout.index.text[0] ||
        (!has_new_commit && oid_equal(&guest->checkout.index, &base.index)))
        return 0;
    if (commit_index(incoming, error) < 0)
        return -EIO;
    map_put(tips, slice_of(incoming->index_commit.text), json_true());
    return 0;
}

static void write_names(json_t *set, const char *before, const char *after, struct buffer *lines)
{
    const char *name;
    json_t *value;

    json_object_foreach(set, name, value)
        buffer_format(lines, "%s%s%s\n", before, name, after);
}

static void write_excluded(json_t *refs, struct buffer *lines)
{
    const char *name;
    json_t *oid;

    json_object_foreach(refs, name, oid)
        if (!slice_starts_with(slice_of(name), REFS_POSTERN))
            buffer_format(lines, "^%s\n", json_string_value(oid));
}

/* The ref "known" in the store lets the fetch skip the rewritten commits that the store has. */
static int fetch_tips(struct incoming_repository *incoming, json_t *tips, struct error *error)
{
    const struct git_repository *repository = &incoming->repository;
    const struct git_checkout base =
        checkout_from_json(json_object_get(incoming->record, "guest_base"));
    const struct path_buffer known = path_join(repository->store_path, SLICE("refs/heads/known"));
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(PATH_LIST_MAX);

    folder_remove(repository->folder, known.text);
    if (repository->prefix[0] && base.commit.text[0] &&
        folder_write(repository->folder, known.text, slice_of(base.commit.text), error) < 0)
        return -EIO;
    write_names(tips, "", "", &lines);
    if (git_run(&repository->store,
                GIT_WITH_INPUT(buffer_slice(&lines), "-c", "fetch.fsckObjects=true", "-c",
                               "fetch.unpackLimit=1", "-c", "protocol.version=2", "fetch",
                               "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc",
                               "--no-recurse-submodules", "--update-shallow", "--stdin",
                               incoming->mirror.git.directory),
                NULL, error) < 0)
        return FAIL_CONTEXT(error, -ENODATA, "git refuses what is in the guest's %.200s",
                            incoming->mirror.git_path);
    return 0;
}

/* Maps each tip to its commit, or to "" if the tip does not lead to a commit. */
static int peel(const struct incoming_repository *incoming, json_t *tips, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer queries = BUFFER_UP_TO(PATH_LIST_MAX), answers = BUFFER_UP_TO(PATH_LIST_MAX);
    const char *name;
    json_t *value;

    write_names(tips, "", "^{commit}", &queries);

    const int status =
        git_run(&incoming->repository.store,
                GIT_WITH_INPUT(buffer_slice(&queries), "cat-file", "--batch-check=%(objectname)"),
                &answers, error);
    struct slice rest = buffer_slice(&answers), line;
    json_object_foreach(tips, name, value)
        if (slice_next(&rest, '\n', &line))
            map_put_text(tips, name, oid_parse(line).text);
    return status;
}

static int rewrite_tips(struct incoming_repository *incoming, json_t *tips, struct error *error)
{
    CLEANUP(buffer_free) struct buffer revisions = BUFFER_UP_TO(PATH_LIST_MAX);
    json_t *map = json_object_get(incoming->record, "map"), *commit;
    const char *name;

    json_object_foreach(tips, name, commit)
        if (json_string_length(commit) > 0)
            buffer_format(&revisions, "%s\n", json_string_value(commit));
    write_names(map, "^", "", &revisions);
    write_excluded(incoming->host.refs, &revisions);
    if (incoming->host.checkout.commit.text[0])
        buffer_format(&revisions, "^%s\n", incoming->host.checkout.commit.text);
    return rewrite_for_host(&incoming->repository, &incoming->mirror.git, buffer_slice(&revisions),
                            map, error);
}

/*
 * An annotated tag of a rewritten commit becomes a lightweight tag, because the tag object names
 * the guest's commit.
 */
static void translate_refs(struct incoming_repository *incoming, const json_t *tips)
{
    const json_t *map = json_object_get(incoming->record, "map");
    const bool may_differ =
        incoming->repository.prefix[0] || repository_has_filter_drivers(&incoming->repository);
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe(incoming->changed_refs, next, name, value) {
        const struct git_oid commit = refs_find(tips, json_string_value(value)),
                             mapped = rewrite_find(map, &commit);
        const bool is_branch = slice_starts_with(slice_of(name), REFS_HEADS);
        if (!commit.text[0] && (may_differ || is_branch))
            json_object_del(incoming->changed_refs, name);
        else if (is_branch || !oid_equal(&commit, &mapped))
            map_put_text(incoming->changed_refs, name, mapped.text);
    }
}

static int fetch_and_translate(struct incoming_repository *incoming, struct error *error)
{
    const struct git_checkout host_base =
        checkout_from_json(json_object_get(incoming->record, "host_base"));
    const struct git_checkout *guest = &incoming->mirror.state.checkout;
    const json_t *map = json_object_get(incoming->record, "map");
    CLEANUP(json_release) json_t *tips = json_object();
    int status = list_tips(incoming, tips, error);

    if (status == 0 && json_object_size(tips) > 0) {
        if ((status = fetch_tips(incoming, tips, error)) < 0)
            return status;
        if (peel(incoming, tips, error) < 0 || rewrite_tips(incoming, tips, error) < 0)
            return -EIO;
    }
    translate_refs(incoming, tips);
    incoming->source = *guest;
    if (json_object_get(tips, guest->commit.text))
        incoming->source.commit = refs_find(tips, guest->commit.text);
    incoming->source.commit = rewrite_find(map, &incoming->source.commit);
    incoming->index_commit = rewrite_find(map, &incoming->index_commit);
    if (status < 0 || !guest->index.text[0])
        return status;
    incoming->source.index = host_base.index;
    return incoming->index_commit.text[0]
               ? git_find_tree(&incoming->repository.store, &incoming->index_commit,
                               &incoming->source.index, error)
               : 0;
}

/* A commit need not be held for a file that the host already has with the same contents. */
static bool matches_host_file(const struct incoming_repository *incoming,
                              const struct git_difference *difference, struct slice path)
{
    const struct local_file host = local_file_examine(folder_of(incoming)->directory, path);
    CLEANUP(buffer_free) struct buffer contents = BUFFER_UP_TO(COMPARED_SIZE_MAX);

    if (difference->new_mode == 0)
        return host.kind == MANIFEST_ABSENT;
    if (host.kind !=
            (difference->new_mode == GIT_MODE_SYMLINK ? MANIFEST_SYMLINK : MANIFEST_FILE) ||
        (host.kind == MANIFEST_FILE && (host.mode & S_IXUSR) != (difference->new_mode & S_IXUSR)) ||
        git_run(&incoming->repository.store, GIT("cat-file", "blob", difference->new.text),
                &contents, &(struct error){0}) < 0)
        return false;

    const struct digest digest = digest_of(buffer_slice(&contents));
    return digest_equal(&digest, &host.digest);
}

static const char *find_hold_reason(struct incoming_repository *incoming,
                                    const struct git_difference *difference, struct slice path,
                                    const struct git_oid *tip)
{
    const char *reason =
        hold_find_reason(&incoming->pull->hold, path, difference->new_mode == GIT_MODE_SYMLINK);
    char revision[PATH_MAX + 2 * sizeof(struct git_oid)];
    struct slice top;
    struct git_oid head;

    if (reason || !tip || !held_file_in_bare_repository(difference->path, &top))
        return reason;
    TEXT_FORMAT(revision, "%s:%s", tip->text,
                path_join(path_join("", top).text, SLICE("HEAD")).text);
    return git_resolve(&incoming->repository.store, revision, &head, &(struct error){0}) < 0 ||
                   head.text[0]
               ? HELD_BARE_REPOSITORY
               : NULL;
}

/* `tip` is NULL for an entry of the index. */
static bool is_held(struct incoming_repository *incoming, const struct git_difference *difference,
                    const struct git_oid *tip)
{
    struct workspace_pull *pull = incoming->pull;
    struct path_buffer path;
    char key[PATH_MAX + 2 * sizeof(struct git_oid)];

    if (!repository_to_folder(&incoming->repository, difference->path, &path))
        return false;

    const char *reason = find_hold_reason(incoming, difference, slice_of(path.text), tip);
    if (!reason || hold_accepts(&pull->hold, slice_of(path.text)))
        return false;
    TEXT_FORMAT(key, "%o %s %s", difference->new_mode, difference->new.text, path.text);
    if (!json_object_get(pull->held_blob_cache, key) &&
        json_object_size(pull->held_blob_cache) < HELD_BLOB_CACHE_MAX)
        map_put(pull->held_blob_cache, slice_of(key),
                json_boolean(!matches_host_file(incoming, difference, slice_of(path.text))));
    if (json_is_false(json_object_get(pull->held_blob_cache, key)))
        return false;
    map_put_text(pull->held_in_commits, path.text, reason);
    pull->leaves_work = true;
    return true;
}

int history_has_held_file(struct incoming_repository *incoming, const struct git_oid *old,
                          const struct git_oid *tip, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer revisions = BUFFER_UP_TO(PATH_LIST_MAX),
                  differences = BUFFER_UP_TO(PATH_LIST_MAX);
    bool found = false;

    if (!tip->text[0] || oid_equal(old, tip))
        return 0;
    buffer_format(&revisions, "%s\n", tip->text);
    if (old->text[0])
        buffer_format(&revisions, "^%s\n", old->text);
    else
        write_excluded(incoming->host.refs, &revisions);
    if (git_run(&incoming->repository.store,
                GIT_WITH_INPUT(buffer_slice(&revisions), "log", "--stdin", "--format=", "--root",
                               "--raw", "-z", "--no-abbrev", "--no-renames",
                               "--diff-merges=first-parent"),
                &differences, error) < 0)
        return -EIO;

    struct slice rest = buffer_slice(&differences);
    for (struct git_difference each; git_next_difference(&rest, &each);)
        found |= is_held(incoming, &each, tip);
    return found;
}

static bool may_stage(void *incoming, const struct git_difference *difference)
{
    return !is_held(incoming, difference, NULL);
}

static int plan_checkout(struct incoming_repository *incoming, struct error *error)
{
    const struct git_repository *repository = &incoming->repository;
    const struct git_checkout *source = &incoming->source;
    const struct move_sides sides = {
        .target = &repository->host_with_store,
        .objects = &repository->store,
        .prefix = repository->prefix,
        .base = checkout_from_json(json_object_get(incoming->record, "host_base")),
        .source = *source,
        .current = &incoming->host,
        .source_name = "the sandbox",
        .target_name = "the folder",
    };

    if (move_plan(&incoming->move, &sides, may_stage, incoming, error) < 0)
        return -EIO;
    if (!incoming->move.head_after[0])
        return 0;

    const struct git_oid old = source->branch[0] ? refs_find(incoming->host.refs, source->branch)
                                                 : incoming->host.checkout.commit;
    const int has_held_file = history_has_held_file(incoming, &old, &source->commit, error);
    if (has_held_file > 0)
        move_block(&incoming->move, MOVE_HELD_FILE);
    return MIN(has_held_file, 0);
}

/* Copies the list of shallow commits, for a new repository that the guest cloned with --depth. */
static int copy_shallow_roots(const struct incoming_repository *incoming, struct error *error)
{
    const struct host_folder *folder = folder_of(incoming);
    CLEANUP(buffer_free) struct buffer roots = BUFFER_UP_TO(PATH_LIST_MAX);

    if (!incoming->new_repository[0] ||
        file_read(folder->state, path_join(incoming->repository.store_path, SLICE("shallow")).text,
                  &roots) < 0)
        return 0;
    return folder_write(folder, path_join(incoming->new_repository, SLICE(".git/shallow")).text,
                        buffer_slice(&roots), error);
}

static int fetch_repository(struct workspace_pull *pull, const struct file_change *top,
                            const struct git_mirror *mirror, size_t number, struct error *error)
{
    struct incoming_repository *incoming = calloc(1, sizeof(*incoming));

    if (!incoming)
        return FAIL_MEMORY(error);
    incoming->pull = pull;
    incoming->mirror = *mirror;
    incoming->changed_refs = json_object();
    incoming->postern_refs = json_object();
    incoming->move = MOVE_NONE;

    int status = open_repository(incoming, top, number, error);
    if (status <= 0) {
        history_release(incoming);
        if (status == 0)
            report_add(
                &pull->report, REPORT_CONFLICT, top->path,
                "git cannot use what the folder has there, so the sandbox's commits stay in it");
        pull->leaves_work = true;
        return status;
    }
    list_append(&pull->incoming, &incoming->link);
    status = mirror_build(&incoming->mirror, &incoming->repository, number, error);
    if (status == 0)
        status = fetch_and_translate(incoming, error);
    if (status == 0)
        status = copy_shallow_roots(incoming, error);
    return status < 0 ? status : plan_checkout(incoming, error);
}

static int compare_tops(const void *a, const void *b)
{
    return path_compare(path_parent(((const struct file_change *)a)->path),
                        path_parent(((const struct file_change *)b)->path));
}

int history_fetch(struct workspace_pull *pull, struct error *error)
{
    const struct guest_changes *changes = &pull->changes;
    CLEANUP(buffer_free)
    struct buffer storage = BUFFER_UP_TO(REPOSITORIES_MAX * sizeof(struct file_change));
    bool has_changed = false;

    CHANGES_EACH(file, &changes->git_files) {
        has_changed |= file->is_changed && file->outcome != OUTCOME_IGNORED;
        if (file->outcome != OUTCOME_IGNORED && git_path_classify(file->path) == GIT_TOP)
            buffer_add(&storage, SLICE_OF_OBJECT(*file));
    }
    if (storage.failed)
        return FAIL(error, -EFBIG, "a workspace may have up to %d repositories", REPOSITORIES_MAX);
    if (!has_changed)
        return 0;

    const struct change_list tops = {.all = (void *)storage.storage,
                                     .count = buffer_size(&storage) / sizeof(struct file_change)};
    int status = mirrors_fetch(pull->session, changes, error);
    if (tops.count > 0)
        qsort(tops.all, tops.count, sizeof(*tops.all), compare_tops);
    CHANGES_EACH(top, &tops) {
        struct git_mirror mirror = {0};
        if (status == 0 && mirror_locate(&mirror, &pull->session->folder, changes, top) &&
            mirror_has_changed(&mirror))
            status = fetch_repository(pull, top, &mirror, (size_t)(top - tops.all), error);
    }
    return status;
}

static bool is_empty_pack(int pack)
{
    char header[PACK_HEADER_SIZE];

    return pread(pack, header, sizeof(header), 0) == sizeof(header) &&
           memcmp(header + 8, "\0\0\0", 4) == 0;
}

/* Copies only objects that the plan reaches, so the originals of rewritten commits stay out. */
int history_copy_objects(const struct incoming_repository *incoming, struct error *error)
{
    const struct git_repository *repository = &incoming->repository;
    CLEANUP(buffer_free) struct buffer revisions = BUFFER_UP_TO(PATH_LIST_MAX);
    const char *name;
    json_t *oid;

    json_object_foreach(incoming->postern_refs, name, oid)
        buffer_format(&revisions, "%s\n", json_string_value(oid));
    json_object_foreach(incoming->move.refs, name, oid)
        buffer_format(&revisions, "%s\n", json_string_value(json_array_get(oid, 1)));
    json_object_foreach(incoming->move.staged, name, oid)
        if (json_string_length(oid) > 0)
            buffer_format(&revisions, "%s\n", json_string_value(oid));
    if (buffer_size(&revisions) == 0)
        return 0;
    write_excluded(incoming->host.refs, &revisions);

    struct git_call pack =
        GIT_WITH_INPUT(buffer_slice(&revisions), "pack-objects", "--quiet", "--revs", "--local",
                       "--delta-base-offset", "--missing=allow-any", "--stdout");
    struct git_call keep = GIT("index-pack", "--stdin");
    CLEANUP(fd_close)
    int file = pack.output = keep.input_file = folder_create_file(repository->folder, PACK, error);
    if (file < 0 || git_run(&repository->store, pack, NULL, error) < 0)
        return -EIO;
    return is_empty_pack(file) ? 0 : git_run(&repository->host, keep, NULL, error);
}

/* If the index was not fully pulled, keeps its old base, so that the next pull finds the rest. */
void history_update_record(const struct incoming_repository *incoming)
{
    json_t *record = incoming->record;
    struct git_checkout host = incoming->source, guest = incoming->mirror.state.checkout;

    if (incoming->move.leaves_staged || !guest.index.text[0]) {
        host.index = checkout_from_json(json_object_get(record, "host_base")).index;
        guest.index = checkout_from_json(json_object_get(record, "guest_base")).index;
    }
    if (!move_is_blocked(&incoming->move)) {
        json_object_set_new(record, "host_base", checkout_to_json(&host));
        json_object_set_new(record, "guest_base", checkout_to_json(&guest));
    }
    map_put(session_repositories(incoming->pull->session), slice_of(incoming->repository.path),
            json_incref(record));
}

void history_release(struct incoming_repository *incoming)
{
    mirror_release(&incoming->mirror);
    repository_release(&incoming->repository);
    git_state_release(&incoming->host);
    move_release(&incoming->move);
    json_decref(incoming->record);
    json_decref(incoming->changed_refs);
    json_decref(incoming->postern_refs);
    free(incoming);
}
