/*
 * Plans where a guest's refs go on the host.
 *
 * Each ref goes below refs/postern/NAME/. A branch keeps its name there, and a detached HEAD is
 * HEAD. Other names start with "@": @tags/, @stash/, @worktrees/ and @index. @earlier/ keeps a
 * commit that an update of one of these refs would otherwise lose.
 *
 * The host's own branch or tag is also created or fast-forwarded, if that changes no work tree and
 * brings in no held file.
 */
#include "cli/workspace/pull/pull.h"

enum {
    FILES_IN_THE_WAY_SHOWN_MAX = 20
};

struct ref_name {
    char text[REF_NAME_MAX + 128];
};

/* Uses the sandbox's id if its name is not valid in a ref. */
static struct ref_name postern_ref_name(const struct incoming_repository *incoming,
                                        const char *mark, const char *rest)
{
    const struct workspace_session *session = incoming->pull->session;
    const struct slice name = slice_of(session->name);
    const bool is_valid_for_git = !slice_contains(name, "..") && !slice_ends_with(name, ".lock");
    struct ref_name ref;

    TEXT_FORMAT(ref.text, REFS_POSTERN "%s/%s%s", is_valid_for_git ? session->name : session->id,
                mark, rest);
    return ref;
}

static struct ref_name postern_ref_for(const struct incoming_repository *incoming,
                                       const char *guest_name)
{
    return postern_ref_name(incoming,
                            slice_starts_with(slice_of(guest_name), REFS_HEADS) ? "" : "@",
                            ref_short_name(guest_name));
}

static void add_postern_ref(struct incoming_repository *incoming, const struct ref_name *name,
                            const struct git_oid *object, const char *remark)
{
    const char *path = incoming->repository.path;
    char shown[sizeof(name->text) + PATH_MAX];

    map_put_text(incoming->postern_refs, name->text, object->text);
    TEXT_FORMAT(shown, "%s%s%s", path, path[0] ? ": " : "", name->text);
    report_add_ref(&incoming->pull->report, shown, object->text, remark);
}

/* Sets `*obstacle` to why the host's ref `name` cannot be set to `new`, or to NULL if it can. */
static int find_obstacle(struct incoming_repository *incoming, const char *name,
                         const struct git_oid *new, const char **obstacle, struct error *error)
{
    const struct git_state *host = &incoming->host;
    const struct git_oid old = refs_find(host->refs, name);
    const char *short_name = ref_short_name(name);
    const bool is_branch = slice_starts_with(slice_of(name), REFS_HEADS);
    const int has_held_file = slice_starts_with(slice_of(name), REFS_REMOTES)
                                  ? 0
                                  : history_has_held_file(incoming, &old, new, error);

    *obstacle = NULL;
    if (has_held_file > 0)
        *obstacle = "not merged, since " MOVE_HELD_FILE;
    else if (old.text[0] &&
             (!is_branch || !git_is_ancestor(&incoming->repository.store, &old, new)))
        *obstacle = "not merged, since the folder's has other commits";
    else if (strcmp(name, host->checkout.branch) == 0)
        *obstacle = "not merged";
    else if (json_object_get(host->checked_out, name))
        *obstacle = "not merged, since the branch is checked out elsewhere, or is being rebased";
    else if (short_name[0] == '-' || strcmp(short_name, "HEAD") == 0)
        *obstacle = "git would misread a branch of that name";
    else if (!move_can_create_ref(host, name))
        *obstacle = "the folder has a ref whose name is a directory of this one, or the reverse";
    return MIN(has_held_file, 0);
}

static bool is_ordinary_ref(const char *name)
{
    return slice_starts_with(slice_of(name), REFS_HEADS) ||
           slice_starts_with(slice_of(name), REFS_TAGS) ||
           slice_starts_with(slice_of(name), REFS_REMOTES);
}

static int plan_ref(struct incoming_repository *incoming, const char *name,
                    const struct git_oid *new, struct error *error)
{
    const struct git_oid old = refs_find(incoming->host.refs, name);
    const struct ref_name postern_ref = postern_ref_for(incoming, name);
    const bool is_planned = json_object_get(incoming->move.refs, name);
    const bool host_has_it = old.text[0] && git_is_ancestor(&incoming->repository.store, new, &old);
    const char *obstacle = NULL;
    char remark[REF_NAME_MAX + 64] = "";

    if (is_ordinary_ref(name) && !is_planned && !host_has_it) {
        if (find_obstacle(incoming, name, new, &obstacle, error) < 0)
            return -EIO;
        if (!obstacle)
            move_add_ref(&incoming->move, name, &old, new);
    }
    if (obstacle)
        TEXT_COPY(remark, slice_of(obstacle));
    else if (json_object_get(incoming->move.refs, name))
        TEXT_FORMAT(remark, old.text[0] ? "%s moves forward to it" : "also as %s",
                    ref_short_name(name));
    else if (slice_starts_with(slice_of(name), "refs/stash/"))
        TEXT_COPY(remark, SLICE("'git stash apply' takes it"));
    else if (slice_starts_with(slice_of(name), MIRROR_WORK_TREE_REFS))
        TEXT_COPY(remark, SLICE("the HEAD of another work tree in the sandbox"));
    if (!slice_starts_with(slice_of(name), REFS_REMOTES))
        add_postern_ref(incoming, &postern_ref, new, remark[0] ? remark : NULL);
    incoming->needs_another_pull |= obstacle != NULL;

    const json_t *guest_value = json_object_get(incoming->mirror.state.refs, name);
    if (!obstacle)
        map_put(json_object_get(incoming->record, "refs"), slice_of(name),
                guest_value ? json_deep_copy(guest_value) : json_string(new->text));
    return 0;
}

static int keep_index(struct incoming_repository *incoming, struct error *error)
{
    struct git_oid committed;

    if (!incoming->index_commit.text[0] ||
        (!move_is_blocked(&incoming->move) && !incoming->move.leaves_staged))
        return 0;
    if (git_find_tree(&incoming->repository.store, &incoming->source.commit, &committed, error) < 0)
        return -EIO;
    if (!oid_equal(&committed, &incoming->source.index)) {
        const struct ref_name name = postern_ref_name(incoming, "@", "index");
        add_postern_ref(incoming, &name, &incoming->index_commit, "what the sandbox has staged");
    }
    return 0;
}

/*
 * git overwrites ignored files without asking, so warn of each host file that the guest's commits
 * would replace. Returns the number of such files.
 */
static int note_files_in_the_way(struct incoming_repository *incoming, struct error *error)
{
    const struct git_repository *repository = &incoming->repository;
    CLEANUP(buffer_free) struct buffer differences = BUFFER_UP_TO(PATH_LIST_MAX);
    struct path_buffer path;
    int count = 0;

    if (git_compare(&repository->store, &incoming->host.checkout.commit, &incoming->source.commit,
                    &differences, error) < 0)
        return -EIO;

    struct slice rest = buffer_slice(&differences);
    for (struct git_difference each; git_next_difference(&rest, &each);) {
        if (each.old_mode != 0 || each.new_mode == GIT_MODE_SUBMODULE ||
            !repository_to_folder(repository, each.path, &path) ||
            local_file_kind(repository->folder->directory, slice_of(path.text)) == MANIFEST_ABSENT)
            continue;
        if (count++ < FILES_IN_THE_WAY_SHOWN_MAX)
            report_note(&incoming->pull->report,
                        "the sandbox's commits would overwrite your %.3000s, which is not "
                        "committed; move it aside before you take them",
                        path.text);
    }
    return count;
}

/* Suggests a git command only if running it would lose no file and bring in no held file. */
static int explain_blocked(struct incoming_repository *incoming, const struct ref_name *head,
                           struct error *error)
{
    const struct git_checkout *source = &incoming->source, *host = &incoming->host.checkout;
    const struct git_checkout base =
        checkout_from_json(json_object_get(incoming->record, "host_base"));
    const char *path = incoming->repository.path;
    struct change_report *report = &incoming->pull->report;
    const struct git_move *move = &incoming->move;
    char git[PATH_MAX + 8];

    report_note(report, "%s%sHEAD, the index and the files stay as they are, because %s", path,
                path[0] ? ": " : "", move->blocked_reason);
    if (!json_object_get(incoming->postern_refs, head->text))
        return 0;
    if (source->operation[0]) {
        report_note(report, "the sandbox's HEAD is at %s, and the rest of its %s is in the sandbox",
                    head->text, source->operation);
        return 0;
    }

    const int has_held_file =
        history_has_held_file(incoming, &host->commit, &source->commit, error);
    const int in_the_way = has_held_file == 0 ? note_files_in_the_way(incoming, error) : 0;
    if (has_held_file != 0 || in_the_way != 0 || host->operation[0])
        return MIN(MIN(has_held_file, in_the_way), 0);
    TEXT_FORMAT(git, "git%s%s", path[0] ? " -C " : "",
                slice_is_alphanumeric_or(slice_of(path), "/._-") || !path[0] ? path : "DIR");
    if (strcmp(host->branch, base.branch) != 0 && json_object_get(move->refs, source->branch))
        report_note(report, "to take the sandbox's commits: %s switch %s", git,
                    slice_is_alphanumeric_or(slice_of(source->branch), "/._-")
                        ? ref_short_name(source->branch)
                        : "BRANCH");
    else
        report_note(report, "to take the sandbox's commits: %s %s %s", git,
                    move->is_rewind ? "reset --keep" : "merge",
                    slice_is_alphanumeric_or(slice_of(head->text), "/._-") ? head->text
                                                                           : source->commit.text);
    return 0;
}

int refs_plan(struct incoming_repository *incoming, struct error *error)
{
    const struct git_checkout *source = &incoming->source;
    const struct git_checkout base =
        checkout_from_json(json_object_get(incoming->record, "host_base"));
    const struct ref_name head = source->branch[0] ? postern_ref_for(incoming, source->branch)
                                                   : postern_ref_name(incoming, "", "HEAD");
    const bool is_blocked = move_is_blocked(&incoming->move);
    const char *name;
    json_t *value;

    json_object_foreach(incoming->changed_refs, name, value) {
        const struct git_oid new = oid_parse(json_slice(value));
        if (plan_ref(incoming, name, &new, error) < 0)
            return -EIO;
    }
    if (source->commit.text[0] && !json_object_get(incoming->postern_refs, head.text) &&
        (!checkout_same_head(source, &base) || source->operation[0]) &&
        (is_blocked || !source->branch[0] || json_object_get(incoming->move.refs, source->branch)))
        add_postern_ref(incoming, &head, &source->commit, NULL);
    if (strcmp(incoming->move.head_before, incoming->move.head_after) != 0 && source->branch[0] &&
        !incoming->new_repository[0])
        report_note(&incoming->pull->report, "%s switches to the branch %s, as the sandbox did",
                    incoming->repository.path[0] ? incoming->repository.path : "the folder",
                    ref_short_name(source->branch));
    incoming->needs_another_pull |= is_blocked || incoming->move.leaves_staged;
    if (keep_index(incoming, error) < 0)
        return -EIO;
    return is_blocked ? explain_blocked(incoming, &head, error) : 0;
}

static bool is_in_the_way(const char *name, json_t *new_refs)
{
    const char *other;
    json_t *value;

    json_object_foreach(new_refs, other, value)
        if (strcmp(name, other) != 0 && (path_is_within(slice_of(name), slice_of(other)) ||
                                         path_is_within(slice_of(other), slice_of(name))))
            return true;
    return false;
}

/*
 * An earlier pull, or an earlier sandbox with the same name, may have left commits under these
 * names. Those are saved under @earlier/ first.
 */
int refs_write_postern_refs(const struct incoming_repository *incoming, struct error *error)
{
    const struct git_repository *repository = &incoming->repository;
    const struct ref_name namespace = postern_ref_name(incoming, "", "");
    CLEANUP(json_release) json_t *saving = json_object(), *setting = json_object();
    const char *name;
    json_t *value;
    char rest[32];

    json_object_foreach(incoming->host.refs, name, value) {
        if (!slice_starts_with(slice_of(name), namespace.text))
            continue;

        const struct git_oid old = oid_parse(json_slice(value)),
                             new = refs_find(incoming->postern_refs, name);
        const bool must_go = is_in_the_way(name, incoming->postern_refs);
        TEXT_FORMAT(rest, "earlier/%.12s", old.text);

        const struct ref_name earlier = postern_ref_name(incoming, "@", rest);
        if ((must_go || (new.text[0] && !git_is_ancestor(&repository->store, &old, &new))) &&
            !json_object_get(incoming->host.refs, earlier.text))
            map_put(saving, slice_of(earlier.text), json_pack("[ss]", "", old.text));
        if (must_go)
            map_put(saving, slice_of(name), json_pack("[ss]", old.text, ""));
    }
    json_object_foreach(incoming->postern_refs, name, value)
        if (!json_equal(value, json_object_get(incoming->host.refs, name)))
            map_put(setting, slice_of(name),
                    json_pack("[sO]", json_text(incoming->host.refs, name), value));
    return refs_update(&repository->host, saving, "postern: pull", error) < 0
               ? -EIO
               : refs_update(&repository->host, setting, "postern: pull", error);
}
