#include "cli/workspace/git/move.h"

#include <stdio.h>

#define DURABLY "-c", "core.fsync=all"

static const char *head_of(const struct git_checkout *checkout)
{
    return checkout->branch[0] ? checkout->branch : checkout->commit.text;
}

void move_block(struct git_move *move, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!move_is_blocked(move))
        vsnprintf(move->blocked_reason, sizeof(move->blocked_reason), format, arguments);
    va_end(arguments);
    json_object_del(move->refs, move->head_after);
    move->head_before[0] = move->head_after[0] = '\0';
    buffer_clear(&move->index_before);
    buffer_clear(&move->index_after);
    json_object_clear(move->staged);
}

void move_add_ref(struct git_move *move, const char *name, const struct git_oid *old,
                  const struct git_oid *new)
{
    if (!oid_equal(old, new))
        map_put(move->refs, slice_of(name), json_pack("[ss]", old->text, new->text));
}

bool move_can_create_ref(const struct git_state *current, const char *name)
{
    const char *other;
    json_t *value;

    if (json_object_get(current->refs, name))
        return true;
    json_object_foreach(current->refs, other, value)
        if (path_is_within(slice_of(name), slice_of(other)) ||
            path_is_within(slice_of(other), slice_of(name)))
            return false;
    return true;
}

/* Blocks the move if the target cannot be put on the source's branch and commit. */
static void plan_head(struct git_move *move, const struct move_sides *sides)
{
    const struct git_checkout *source = &sides->source, *current = &sides->current->checkout;
    const char *branch = ref_short_name(source->branch), *from = sides->source_name;
    const struct git_oid old =
        source->branch[0] ? refs_find(sides->current->refs, source->branch) : current->commit;
    const bool switches = strcmp(source->branch, current->branch) != 0;
    const bool has_moved =
        !checkout_same_head(current, &sides->base) &&
        (!git_is_ancestor(sides->objects, &sides->base.commit, &current->commit) ||
         !git_is_ancestor(sides->objects, &current->commit, &source->commit));

    if (current->operation[0] && strcmp(current->operation, sides->base.operation) != 0) {
        move_block(move, "%s is in the middle of a %s", sides->target_name, current->operation);
    } else if (strcmp(current->branch, sides->base.branch) != 0) {
        move_block(move, "%s has switched branches, and HEAD has moved in %s", sides->target_name,
                   from);
    } else if (has_moved) {
        move_block(move, "HEAD has moved in both %s and %s", sides->target_name, from);
    } else if (!source->branch[0] && switches) {
        move_block(move, "HEAD is detached in %s", from);
    } else if (source->branch[0] &&
               (!slice_starts_with(slice_of(source->branch), REFS_HEADS) || branch[0] == '-' ||
                !move_can_create_ref(sides->current, source->branch))) {
        move_block(move, "%s cannot have a branch named %.200s", sides->target_name, branch);
    } else if (switches && json_object_get(sides->current->checked_out, source->branch)) {
        move_block(move, "%.200s is checked out in another work tree", branch);
    } else if (!git_is_ancestor(sides->objects, &old, &source->commit) ||
               (current->commit.text[0] && !source->commit.text[0])) {
        move_block(move, "%.200s in %s lacks commits that it has in %s",
                   branch[0] ? branch : "HEAD", from, sides->target_name);
        move->is_rewind = !switches;
    } else {
        TEXT_COPY(move->head_before, slice_of(head_of(current)));
        TEXT_COPY(move->head_after, slice_of(head_of(source)));
        if (source->branch[0])
            move_add_ref(move, source->branch, &old, &source->commit);
    }
}

static int list_committed(struct git_move *move, const struct move_sides *sides,
                          struct error *error)
{
    CLEANUP(buffer_free) struct buffer differences = BUFFER_UP_TO(PATH_LIST_MAX);
    const int status = git_compare(sides->objects, &sides->current->checkout.commit,
                                   &sides->source.commit, &differences, error);
    struct slice rest = buffer_slice(&differences);

    for (struct git_difference each; git_next_difference(&rest, &each);) {
        map_put(move->committed, each.path, json_true());
        if (!path_is_within(each.path, slice_of(sides->prefix)))
            move_block(move, "it would change %.200s, which was not lent",
                       path_join("", each.path).text);
    }
    return status;
}

static void add_entry(struct buffer *entries, unsigned mode, const struct git_oid *blob,
                      const struct git_oid *any, struct slice path)
{
    buffer_format(entries, "%o %s\t", mode, blob->text[0] ? blob->text : any->text);
    path_list_add(entries, path);
}

/*
 * Maps each path that the target has staged since `base` to its blob, or to null if it is unmerged.
 */
static int list_target_changes(const struct move_sides *sides, const struct git_oid *base,
                               json_t *target_changes, struct error *error)
{
    CLEANUP(buffer_free) struct buffer differences = BUFFER_UP_TO(PATH_LIST_MAX);
    const int status =
        git_run(sides->target,
                GIT("diff-index", "--cached", "-z", "--raw", "--no-renames",
                    "--ita-invisible-in-index", "--ignore-submodules=none", base->text),
                &differences, error);
    struct slice rest = buffer_slice(&differences);

    for (struct git_difference each; git_next_difference(&rest, &each);)
        map_put(target_changes, each.path,
                each.is_unmerged ? json_null() : json_string(each.new.text));
    return status;
}

/*
 * Drops the target's unmerged entries. They belong to a merge that was in progress when both sides
 * last agreed, and that the source has since resolved.
 */
static int resolve_conflicts(struct git_move *move, const struct move_sides *sides,
                             json_t *target_changes, struct error *error)
{
    const char *path;
    json_t *blob;
    void *next;

    json_object_foreach_safe(target_changes, next, path, blob) {
        if (!json_is_null(blob))
            continue;
        add_entry(&move->index_after, 0, &(struct git_oid){""}, &sides->source.index,
                  slice_of(path));
        json_object_del(target_changes, path);
    }
    return git_run(sides->target, GIT("ls-files", "-z", "--unmerged"), &move->index_before, error);
}

/*
 * Unmerged entries go last in `index_before`, because a later entry for the same path replaces
 * them.
 */
static int plan_index(struct git_move *move, const struct move_sides *sides,
                      const struct git_oid *base, move_stage_filter *may_stage, void *context,
                      struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer differences = BUFFER_UP_TO(PATH_LIST_MAX), before = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(json_release) json_t *target_changes = json_object();
    const struct git_oid *tree = &sides->source.index;

    if (!tree->text[0] || oid_equal(base, tree))
        return 0;
    if (git_compare(sides->objects, base, tree, &differences, error) < 0 ||
        list_target_changes(sides, base, target_changes, error) < 0 ||
        (sides->base.operation[0] && resolve_conflicts(move, sides, target_changes, error) < 0))
        return -EIO;

    struct slice rest = buffer_slice(&differences);
    for (struct git_difference each; !move_is_blocked(move) && git_next_difference(&rest, &each);) {
        const json_t *staged = map_find(target_changes, each.path);
        if (!path_is_within(each.path, slice_of(sides->prefix)) ||
            (json_is_string(staged) && slice_is(json_slice(staged), each.new.text)))
            continue;
        if (!staged && (!may_stage || may_stage(context, &each))) {
            add_entry(&before, each.old_mode, &each.old, tree, each.path);
            add_entry(&move->index_after, each.new_mode, &each.new, tree, each.path);
            map_put(move->staged, each.path,
                    json_string(each.new_mode == GIT_MODE_SUBMODULE ? "" : each.new.text));
        } else if (!staged && map_find(move->committed, each.path)) {
            move_block(move, MOVE_HELD_FILE);
        } else if (map_find(move->committed, each.path)) {
            move_block(move, "%s has staged its own change to %.200s", sides->target_name,
                       path_join("", each.path).text);
        } else {
            move->leaves_staged = true;
        }
    }
    if (move_is_blocked(move))
        return 0;
    buffer_add(&before, buffer_slice(&move->index_before));
    buffer_clear(&move->index_before);
    buffer_add(&move->index_before, buffer_slice(&before));
    return before.failed || move->index_after.failed ? FAIL_MEMORY(error) : 0;
}

/*
 * Whether the target has merged the source's commits. A source that was only rewound is also an
 * ancestor of the target's commit, but does not count.
 */
static bool has_merged(const struct move_sides *sides)
{
    const struct git_checkout *source = &sides->source, *current = &sides->current->checkout;

    if (checkout_same_head(current, &sides->base) || !source->commit.text[0])
        return false;
    return oid_equal(&source->commit, &current->commit) ||
           (git_is_ancestor(sides->objects, &source->commit, &current->commit) &&
            (oid_equal(&source->commit, &sides->base.commit) ||
             !git_is_ancestor(sides->objects, &source->commit, &sides->base.commit)));
}

int move_plan(struct git_move *move, const struct move_sides *sides, move_stage_filter *may_stage,
              void *context, struct error *error)
{
    const struct git_checkout *source = &sides->source, *current = &sides->current->checkout;
    /* set if a commit's tree is the base of the index */
    const struct git_oid *shared_commit = NULL;
    struct git_oid base = sides->base.index;

    if (source->operation[0] && strcmp(source->operation, sides->base.operation) != 0) {
        move_block(move, "%s is in the middle of a %s", sides->source_name, source->operation);
        return 0;
    }
    if (!checkout_same_head(source, &sides->base)) {
        move->has_commits_already = has_merged(sides);
        if (move->has_commits_already)
            shared_commit = &source->commit;
        else
            plan_head(move, sides);
        if (move->head_after[0] && list_committed(move, sides, error) < 0)
            return -EIO;
        if (move->head_after[0] && !oid_equal(&current->commit, &sides->base.commit))
            shared_commit = &current->commit;
    }
    if (move_is_blocked(move))
        return 0;
    if (move->head_after[0] && !source->index.text[0]) {
        move_block(move, "the index in %s is missing, or has conflicts", sides->source_name);
        return 0;
    }
    if (!base.text[0] && !shared_commit)
        shared_commit = &sides->base.commit;
    if (shared_commit && git_find_tree(sides->objects, shared_commit, &base, error) < 0)
        return -EIO;
    return plan_index(move, sides, &base, may_stage, context, error);
}

json_t *move_to_json(const struct git_move *move)
{
    const bool moves_head = strcmp(move->head_before, move->head_after) != 0;

    if (!moves_head && json_object_size(move->refs) == 0 && buffer_size(&move->index_after) == 0)
        return NULL;

    json_t *value = json_pack("{sO so so}", "refs", move->refs, "index_before",
                              json_bytes(buffer_slice(&move->index_before)), "index_after",
                              json_bytes(buffer_slice(&move->index_after)));
    map_put_text(value, "head_before", move->head_before);
    map_put_text(value, "head_after", move->head_after);
    return value;
}

int refs_update(const struct git_context *git, json_t *refs, const char *reason,
                struct error *error)
{
    CLEANUP(buffer_free) struct buffer commands = BUFFER_UP_TO(PATH_LIST_MAX);
    const char *name;
    json_t *values;

    json_object_foreach(refs, name, values) {
        const char *old = json_string_value(json_array_get(values, 0));
        const char *new = json_string_value(json_array_get(values, 1));
        if (!old || !new)
            return FAIL(error, -EBADMSG, "the record of %s is damaged", name);
        if (old[0] && new[0])
            buffer_format(&commands, "update %s %s %s\n", name, new, old);
        else
            buffer_format(&commands, "%s %s %s\n", new[0] ? "create" : "delete", name,
                          new[0] ? new : old);
    }
    if (commands.failed)
        return FAIL_MEMORY(error);
    return buffer_size(&commands) == 0
               ? 0
               : git_run(git,
                         GIT_WITH_INPUT(buffer_slice(&commands), DURABLY, "update-ref", "-m",
                                        reason, "--no-deref", "--stdin"),
                         NULL, error);
}

static int set_head(const struct git_context *git, const char *head, const char *reason,
                    struct error *error)
{
    return git_run(git,
                   slice_starts_with(slice_of(head), "refs/")
                       ? GIT(DURABLY, "symbolic-ref", "-m", reason, "HEAD", head)
                       : GIT(DURABLY, "update-ref", "-m", reason, "--no-deref", "HEAD", head),
                   NULL, error);
}

static int update_index(const struct git_context *git, const json_t *entries, struct error *error)
{
    return json_string_length(entries) == 0
               ? 0
               : git_run(git,
                         GIT_WITH_INPUT(json_slice(entries), "update-index", "-z", "--index-info"),
                         NULL, error);
}

int move_apply(const struct git_context *git, const json_t *move, const char *reason,
               struct error *error)
{
    const char *head = json_text(move, "head_after");

    if (update_index(git, json_object_get(move, "index_after"), error) < 0 ||
        refs_update(git, json_object_get(move, "refs"), reason, error) < 0)
        return -EIO;
    return strcmp(head, json_text(move, "head_before")) == 0 ? 0
                                                             : set_head(git, head, reason, error);
}

int move_revert(const struct git_context *git, const json_t *move, const char *reason,
                struct error *error)
{
    CLEANUP(git_state_release) struct git_state current = {0};
    CLEANUP(json_release) json_t *refs = json_object();
    const char *before = json_text(move, "head_before"), *after = json_text(move, "head_after"),
               *name;
    bool has_moved_on = false;
    json_t *values;

    if (git_state_read(git, &current, error) < 0)
        return -EIO;

    const char *head = head_of(&current.checkout);
    bool keeps_checkout = after[0] && strcmp(head, before) != 0 && strcmp(head, after) != 0;
    json_object_foreach(json_object_get(move, "refs"), name, values) {
        json_t *old = json_array_get(values, 0), *new = json_array_get(values, 1);
        const struct git_oid now = refs_find(current.refs, name);
        const bool is_in_use = json_object_get(current.checked_out, name) &&
                               (strcmp(name, after) != 0 || strcmp(name, head) != 0);
        if (slice_is(json_slice(old), now.text))
            continue;
        if (slice_is(json_slice(new), now.text) && !is_in_use) {
            map_put(refs, slice_of(name), json_pack("[OO]", new, old));
        } else {
            has_moved_on = true;
            keeps_checkout |= strcmp(name, after) == 0;
        }
    }
    if (!keeps_checkout &&
        (update_index(git, json_object_get(move, "index_before"), error) < 0 ||
         (before[0] && strcmp(head, before) != 0 && set_head(git, before, reason, error) < 0)))
        return -EIO;
    return refs_update(git, refs, reason, error) < 0 ? -EIO : has_moved_on || keeps_checkout;
}

void move_release(struct git_move *move)
{
    json_release(&move->committed);
    json_release(&move->staged);
    json_release(&move->refs);
    buffer_free(&move->index_before);
    buffer_free(&move->index_after);
}
