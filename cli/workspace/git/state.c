#include "cli/workspace/git/state.h"

#include <unistd.h>

enum {
    REFS_MAX = 200000
};

static const struct {
    const char *name, *operation;
} operations[] = {
    {"rebase-merge", "rebase"},          {"rebase-apply", "rebase"}, {"MERGE_HEAD", "merge"},
    {"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"},  {"sequencer", "cherry-pick"},
    {"BISECT_START", "bisection"},
};

json_t *checkout_to_json(const struct git_checkout *checkout)
{
    json_t *value = json_object();

    map_put_text(value, "branch", checkout->branch);
    map_put_text(value, "commit", checkout->commit.text);
    map_put_text(value, "index", checkout->index.text);
    map_put_text(value, "operation", checkout->operation);
    return value;
}

struct git_checkout checkout_from_json(const json_t *value)
{
    struct git_checkout checkout = {.commit = refs_find(value, "commit"),
                                    .index = refs_find(value, "index")};

    TEXT_COPY(checkout.branch, slice_of(json_text(value, "branch")));
    TEXT_COPY(checkout.operation, slice_of(json_text(value, "operation")));
    return checkout;
}

static int read_refs(const struct git_context *git, struct git_state *state, struct error *error)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(PATH_LIST_MAX);
    const int status =
        git_run(git,
                GIT("for-each-ref",
                    "--format=%(objectname) %(refname) %(if)%(worktreepath)%(then)out%(end)"),
                &lines, error);

    for (struct slice rest = buffer_slice(&lines), line, oid, name;
         slice_next(&rest, '\n', &line);) {
        if (!slice_cut(line, ' ', &oid, &line) || !slice_cut(line, ' ', &name, &line))
            continue;
        if (name.size >= REF_NAME_MAX / 2 || json_object_size(state->refs) == REFS_MAX)
            return FAIL(error, -EFBIG, "a repository may have %d refs, with names of %d bytes",
                        REFS_MAX, REF_NAME_MAX / 2);
        map_put(state->refs, name, json_bytes(oid));
        if (line.size > 0)
            map_put(state->checked_out, name, json_true());
    }
    return status;
}

int git_state_read(const struct git_context *git, struct git_state *state, struct error *error)
{
    CLEANUP(buffer_free) struct buffer head = BUFFER_UP_TO(REF_NAME_MAX / 2);
    struct git_call find_branch = GIT("symbolic-ref", "--quiet", "HEAD");
    struct git_checkout *checkout = &state->checkout;

    git_state_release(state);
    *state = (struct git_state){.refs = json_object(), .checked_out = json_object()};
    find_branch.tolerated_status = 1;
    if (read_refs(git, state, error) < 0 || git_run(git, find_branch, &head, error) < 0)
        return -EIO;
    TEXT_COPY(checkout->branch, slice_trim(buffer_slice(&head)));
    checkout->commit = refs_find(state->refs, checkout->branch);
    return checkout->branch[0] ? 0 : git_resolve(git, "HEAD", &checkout->commit, error);
}

void git_state_release(struct git_state *state)
{
    json_release(&state->refs);
    json_release(&state->checked_out);
}

const char *git_operation_of(struct slice name)
{
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
        if (slice_is(name, operations[i].name))
            return operations[i].operation;
    return NULL;
}

const char *git_find_operation(const char *git_directory)
{
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
        if (access(path_join(git_directory, slice_of(operations[i].name)).text, F_OK) == 0)
            return operations[i].operation;
    return "";
}

/* Each entry is "MODE OID STAGE\tPATH". */
static int remove_conflicts(const struct git_context *git, const char *index, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer entries = BUFFER_UP_TO(PATH_LIST_MAX), removals = BUFFER_UP_TO(PATH_LIST_MAX);
    struct git_call call = GIT("ls-files", "-z", "--unmerged");

    call.index = index;
    if (git_run(git, call, &entries, error) < 0)
        return -EIO;
    for (struct slice rest = buffer_slice(&entries), entry; slice_next(&rest, '\0', &entry);) {
        slice_cut(entry, ' ', NULL, &entry);
        buffer_add_text(&removals, "0 ");
        path_list_add(&removals, entry);
    }
    call = GIT_WITH_INPUT(buffer_slice(&removals), "update-index", "-z", "--index-info");
    call.index = index;
    return git_run(git, call, NULL, error);
}

int git_write_index_tree(const struct git_context *git, const char *index, struct git_oid *tree,
                         struct error *error)
{
    struct git_call call = GIT("-c", "core.splitIndex=false", "write-tree", "--missing-ok");

    call.index = index;
    if (git_get_oid(git, call, tree, error) == 0)
        return 0;
    return remove_conflicts(git, index, error) < 0 || git_get_oid(git, call, tree, error) < 0 ? -EIO
                                                                                              : 1;
}

const char *ref_short_name(const char *name)
{
    struct slice rest = slice_of(name);

    if (!slice_strip_prefix(&rest, REFS_HEADS))
        slice_strip_prefix(&rest, "refs/");
    return rest.data;
}
