#include "cli/workspace/copy_out.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/workspace/base/local_file.h"
#include "cli/workspace/hold/hold.h"
#include "cli/workspace/hold/policy_files.h"
#include "lib/base/file.h"
#include "lib/files/held.h"

struct copy_out_state {
    struct copy_out *copy;
    struct host_folder folder; /* the directory that the archive is unpacked into */
    struct hold_rules hold;
};

static void release_state(struct copy_out_state *context)
{
    hold_release(&context->hold);
    folder_release(&context->folder);
}

static bool is_unchanged(const struct unpacker *unpacker)
{
    const struct local_file existing =
        local_file_examine(unpacker->parent, slice_of(unpacker->name));
    const struct local_file incoming =
        local_file_examine(unpacker->parent, slice_of(unpacker->temp_name));

    return existing.kind == incoming.kind && manifest_kind_has_contents(incoming.kind) &&
           (existing.mode & S_IXUSR) == (incoming.mode & S_IXUSR) &&
           digest_equal(&existing.digest, &incoming.digest);
}

/*
 * Returns why a path is held, or NULL. The destination itself may be a held directory, such as
 * ".git/hooks" or ".vscode", so its last components are checked too.
 */
static const char *find_hold_reason(struct copy_out_state *context, struct slice path, bool is_link)
{
    const struct slice destination = slice_of(context->folder.path);
    const struct slice above = path_parent(destination);
    const bool is_in_git = slice_is(path_last(above), ".git");
    const struct slice destination_tail =
        is_in_git ? path_below(destination, path_parent(above)) : path_last(destination);
    const char *reason = hold_find_reason(&context->hold, path, is_link);

    return reason
               ? reason
               : held_file_reason(slice_of(path_join(destination_tail.data, path).text), is_link);
}

static int keep_unless_held(struct unpacker *unpacker, struct slice path)
{
    struct copy_out_state *context = unpacker->context;

    hold_add_guest_path(&context->hold, path);

    const char *reason =
        find_hold_reason(context, path, unpacker->reader.entry.kind == TAR_SYMLINK);
    if (reason && !hold_accepts(&context->hold, path) && !is_unchanged(unpacker)) {
        report_add(context->copy->report, REPORT_WITHHELD, path, reason);
        return 0;
    }
    context->copy->copied++;
    return unpack_commit_temp_file(unpacker);
}

static int open_hold(struct copy_out_state *context, const struct remote_path *remote,
                     int directory, struct error *error)
{
    CLEANUP(json_release) json_t *policy_files = json_object();
    char path[32];

    TEXT_FORMAT(path, "/proc/self/fd/%d", directory);
    if (folder_open(&context->folder, path, error) < 0)
        return -EIO;
    policy_files_merge(policy_files, context->copy->policy_files);
    policy_files_add_config(policy_files, remote->invocation);
    hold_open(&context->hold, &context->folder, remote->invocation, policy_files);
    return 0;
}

/* The top of the copy is named after the requested path, never after a name that the guest sent. */
static int open_destination(const struct remote_path *remote, const struct copy_out *copy,
                            struct unpacker *unpacker, struct error *error)
{
    struct slice asked = slice_of(remote->path);
    const struct slice local = slice_of(copy->local);
    char destination[PATH_MAX];

    while (slice_strip_suffix(&asked, "/"))
        continue;

    const bool is_named = path_is_plain(path_last(asked));
    const bool renames = is_named && copy->replaces_local && path_is_plain(path_last(local));
    if (renames)
        TEXT_FORMAT(destination, "%.*s/", SLICE_ARGS(path_parent(local)));
    else
        TEXT_FORMAT(destination, is_named ? "%s" : "%s/", copy->local);

    const int status = unpack_set_destination(unpacker, destination, error);
    if (is_named && !unpacker->top[0])
        TEXT_COPY(unpacker->top, renames ? path_last(local) : path_last(asked));
    return status;
}

int copy_out(const struct remote_path *remote, struct copy_out *copy, struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;
    CLEANUP(release_state) struct copy_out_state context = {copy, .folder = FOLDER_NONE};
    int status =
        transfer_call(remote, "tar", (struct api_request){.method = "GET"}, &response, error);

    if (strcmp(response.code, "file_unknown") == 0)
        return -ENOENT;
    if (status < 0)
        return status;
    if (open_destination(remote, copy, &unpacker, error) < 0 ||
        open_hold(&context, remote, unpacker.directory, error) < 0)
        return -EIO;
    unpacker.rejects_escaping_links = true;
    unpacker.on_temp_file = keep_unless_held;
    unpacker.context = &context;
    status = transfer_unpack(&response, &unpacker, error);
    return status == -ENOENT ? -EIO : status;
}
