#include "cli/workspace/push/push.h"

#include <inttypes.h>

#include "cli/workspace/git/export.h"
#include "cli/workspace/git/selection.h"
#include "cli/workspace/guest/guest_files.h"
#include "lib/files/git_path.h"

#define NEW_BASELINE "scratch/baseline"

struct host_scan {
    struct workspace_push *push;
    struct baseline_reader baseline;
    struct transfer_size *size;
};

static int add_outgoing(struct workspace_push *push, struct slice path,
                        const struct baseline_entry *base, const struct local_file *host,
                        struct error *error)
{
    struct outgoing_file *slot = (void *)buffer_reserve(&push->storage, sizeof(*slot));
    char *copy = slot ? strndup(path.data, path.size) : NULL;

    if (!copy)
        return FAIL(error, -ENOMEM, "too many files have changed");
    *slot = (struct outgoing_file){{copy, path.size},
                                   *base,
                                   .host = {.host_stamp = host->stamp,
                                            .digest = host->digest,
                                            .mode = host->mode,
                                            .kind = host->kind,
                                            .host_has_copy = true}};
    buffer_commit(&push->storage, sizeof(*slot));
    push->files = (void *)push->storage.storage;
    push->count++;
    return 0;
}

static int compare_with_baseline(struct host_scan *scan, struct slice path,
                                 const struct baseline_entry *base, struct error *error)
{
    struct local_file host = local_file_examine(scan->push->session->folder.directory, path);
    const enum manifest_kind base_kind = base->host_has_copy ? base->kind : MANIFEST_ABSENT;

    if (host.kind == MANIFEST_UNREADABLE)
        return FAIL(error, -EACCES, "cannot read %.*s", SLICE_ARGS(path));
    if (host.kind == MANIFEST_OTHER)
        host.kind = MANIFEST_ABSENT;
    if (host.kind == base_kind && (!manifest_kind_has_contents(host.kind) ||
                                   (digest_equal(&host.digest, &base->digest) &&
                                    (host.mode & S_IXUSR) == (base->mode & S_IXUSR))))
        return 0;

    const int status = transfer_measure(scan->size, path, host.size, error);
    return status < 0 ? status : add_outgoing(scan->push, path, base, &host, error);
}

/*
 * Compares the baseline's entries before `path`, which the host has deleted or now ignores. NULL
 * means all the remaining entries.
 */
static int compare_unlisted(struct host_scan *scan, const struct slice *path, struct error *error)
{
    struct baseline_reader *baseline = &scan->baseline;
    int status = 0;

    while (status == 0 && baseline->has_entry && (!path || baseline_compare(baseline, *path) < 0)) {
        if (baseline->entry.host_has_copy &&
            git_path_classify(baseline_path(baseline)) == GIT_OUTSIDE)
            status = compare_with_baseline(scan, baseline_path(baseline), &baseline->entry, error);
        if (status == 0)
            status = baseline_advance(baseline, error);
    }
    return status;
}

static int compare_listed(void *context, const struct walk_entry *file, struct error *error)
{
    struct host_scan *scan = context;
    const struct slice path = slice_of(file->path);
    const struct baseline_entry *base = &scan->baseline.entry;
    int status = compare_unlisted(scan, &path, error);

    if (status < 0)
        return status;
    if (baseline_compare(&scan->baseline, path) > 0)
        return compare_with_baseline(scan, path, &BASELINE_NO_ENTRY, error);
    if (base->host_stamp == 0 || base->host_stamp != local_file_stamp(&file->info))
        status = compare_with_baseline(scan, path, base, error);
    return status < 0 ? status : baseline_advance(&scan->baseline, error);
}

static int find_outgoing(struct workspace_push *push, const struct file_selection *selection,
                         struct transfer_size *size, struct error *error)
{
    const struct workspace_session *session = push->session;
    struct host_scan scan = {push, .size = size};
    int status = baseline_open(&scan.baseline, &session->folder,
                               session_locate(session, "baseline").text, error);

    if (status == 0)
        status = walk_paths(session->folder.directory, buffer_slice(&selection->paths),
                            compare_listed, &scan, error);
    if (status == 0)
        status = compare_unlisted(&scan, NULL, error);
    baseline_close(&scan.baseline);
    return status;
}

/* Also true if the guest has replaced a parent directory with a file. */
static bool has_guest_changed(const struct workspace_push *push, const struct outgoing_file *file)
{
    const struct file_change *same_path = change_list_find(&push->guest.files, file->path);

    if (same_path)
        return same_path->kind != file->host.kind || manifest_kind_has_contents(same_path->kind);
    for (struct slice above = path_parent(file->path); above.size > 0; above = path_parent(above)) {
        const struct file_change *change = change_list_find(&push->guest.files, above);
        if (change && change->kind != MANIFEST_DIRECTORY && change->kind != MANIFEST_ABSENT)
            return true;
    }
    return false;
}

static void leave_out_conflicts(struct workspace_push *push)
{
    for (struct outgoing_file *file = push->files; file && file < push->files + push->count;
         file++) {
        file->is_left_out = has_guest_changed(push, file);
        if (file->is_left_out && (manifest_kind_has_contents(file->host.kind) ||
                                  manifest_kind_has_contents(file->base.kind)))
            report_add(&push->report, REPORT_CONFLICT, file->path,
                       "the sandbox has changed it too, and keeps its own");
    }
}

static struct outgoing_file *find_file(const struct workspace_push *push, struct slice path)
{
    for (size_t low = 0, high = push->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const int order = path_compare(push->files[middle].path, path);
        if (order == 0)
            return &push->files[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

struct push_stream {
    struct workspace_push *push;
    struct tar_packer packer;
    struct hasher *hasher;
    char expected[24];
};

static void set_expected_stamp(struct push_stream *stream, uint64_t stamp)
{
    TEXT_FORMAT(stream->expected, "%" PRIx64, stamp);
    stream->packer.comment = stream->expected;
}

static bool must_be_deleted_first(const struct outgoing_file *file)
{
    return file->base.kind != MANIFEST_ABSENT &&
           (file->host.kind == MANIFEST_ABSENT ||
            (file->host.kind == MANIFEST_DIRECTORY) != (file->base.kind == MANIFEST_DIRECTORY));
}

/* Hashes the bytes as they are sent, in case the file has changed again since the comparison. */
static int send_file(void *context, const struct walk_entry *found, struct error *error)
{
    struct push_stream *stream = context;
    struct outgoing_file *file = find_file(stream->push, slice_of(found->path));

    if (manifest_record_from_stat(SLICE(""), &found->info).kind == MANIFEST_OTHER)
        return 0;
    set_expected_stamp(stream, !file || must_be_deleted_first(file) ? 0 : file->base.guest_stamp);

    const int status = pack_file(&stream->packer, found, error);
    const struct digest digest = hasher_finish(stream->hasher);
    if (file) {
        file->host.digest = digest;
        file->is_applied = S_ISDIR(found->info.st_mode);
    }
    return status;
}

static int send_git_file(void *context, const struct walk_entry *found, struct error *error)
{
    struct push_stream *stream = context;
    const struct file_change *present =
        change_list_find(&stream->push->guest.git_files, slice_of(found->path));

    set_expected_stamp(stream, present ? present->stamp : 0);
    return pack_file(&stream->packer, found, error);
}

static int send_files(struct push_stream *stream, struct error *error)
{
    const struct workspace_push *push = stream->push;
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(PATH_LIST_MAX);
    int status = 0;

    for (size_t i = push->count; status == 0 && i-- > 0;) {
        const struct outgoing_file *file = &push->files[i];
        set_expected_stamp(stream, file->base.guest_stamp);
        if (!file->is_left_out && must_be_deleted_first(file))
            status = pack_empty(&stream->packer, file->path.data, TAR_OTHER, error);
        if (!file->is_left_out && file->host.kind != MANIFEST_ABSENT)
            path_list_add(&paths, file->path);
    }
    stream->packer.observe = guest_files_hash_data;
    stream->packer.observer = stream->hasher;
    if (status == 0)
        status = walk_paths(push->session->folder.directory, buffer_slice(&paths), send_file,
                            stream, error);
    stream->packer.observe = NULL;
    return status;
}

/* Sends objects, then files, then refs, so that an interrupted push leaves valid repositories. */
static int send_archive(void *context, int socket, struct error *error)
{
    struct workspace_push *push = context;
    struct push_stream stream = {push, transfer_packer_to(socket), .hasher = hasher_new()};
    int status = stream.hasher ? export_walk(push->object_trees, send_git_file, &stream, error)
                               : FAIL_MEMORY(error);

    if (status == 0)
        status = send_files(&stream, error);
    if (status == 0)
        status = export_walk(push->state_trees, send_git_file, &stream, error);
    if (status == 0)
        status = pack_finish(&stream.packer, error);
    packer_free(&stream.packer);
    hasher_free(&stream.hasher);
    return status;
}

/*
 * The guest's reply is untrusted, but a lie can only make the baseline wrong about its own files.
 */
static int mark_applied(void *context, const struct manifest_record *record, struct error *error)
{
    struct workspace_push *push = context;
    struct outgoing_file *file = find_file(push, record->path);

    if (file && record->kind == file->host.kind) {
        file->host.guest_stamp = record->stamp;
        file->is_applied = true;
    } else if (!file && git_path_classify(record->path) != GIT_OUTSIDE) {
        json_t *path = json_bytes(record->path);
        const struct baseline_edit edit = {
            json_slice(path),
            {record->stamp, .mode = record->mode, .kind = record->kind, .host_has_copy = true}};
        if (json_array_append_new(push->applied, path) < 0)
            return FAIL_MEMORY(error);
        buffer_add(&push->edits, SLICE_OF_OBJECT(edit));
    }
    return push->edits.failed ? FAIL_MEMORY(error) : 0;
}

static void record_file_result(struct workspace_push *push, const struct outgoing_file *file)
{
    const bool had_file = file->base.host_has_copy && manifest_kind_has_contents(file->base.kind);
    const struct baseline_edit edit = {file->path, file->host};

    if (file->is_applied)
        buffer_add(&push->edits, SLICE_OF_OBJECT(edit));
    if (file->is_left_out || (!had_file && !manifest_kind_has_contents(file->host.kind)))
        return;
    if (!file->is_applied)
        report_add(&push->report, REPORT_CONFLICT, file->path,
                   "the sandbox has changed it too, and keeps its own");
    else if (!manifest_kind_has_contents(file->host.kind))
        report_add(&push->report, REPORT_DELETED, file->path, NULL);
    else
        report_add(&push->report, had_file ? REPORT_CHANGED : REPORT_ADDED, file->path, NULL);
}

static int plan_push(struct workspace_push *push, struct error *error)
{
    struct workspace_session *session = push->session;
    CLEANUP(selection_release) struct file_selection selection = {0};
    struct transfer_size unlimited = TRANSFER_SIZE_UNLIMITED, size;
    const char *path;
    json_t *value;
    int status = transfer_read_limits(session->remote.invocation, &size, error);

    if (status == 0)
        status = selection_make(&selection, &session->folder, &unlimited, error);
    if (status == 0)
        status = find_outgoing(push, &selection, &size, error);
    if (status == 0)
        status = changes_find(&push->guest, session, NULL, false, error);
    if (status == 0)
        leave_out_conflicts(push);
    json_object_foreach(selection.repositories, path, value)
        if (status == 0)
            status = push_plan_repository(push, path, error);
    return status;
}

int push_run(struct workspace_push *push, struct workspace_session *session, uint64_t *difference,
             struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;

    *push = (struct workspace_push){session,
                                    .storage = BUFFER_UP_TO(4 * PATH_LIST_MAX),
                                    .object_trees = json_array(),
                                    .state_trees = json_array(),
                                    .edits = BUFFER_UP_TO(2 * PATH_LIST_MAX),
                                    .applied = json_array(),
                                    .report = report_new()};

    int status = plan_push(push, error);
    if (status == 0)
        status =
            transfer_call(&session->remote, "update",
                          (struct api_request){"POST", .produce = send_archive, .producer = push},
                          &response, error);
    if (status == 0)
        status = guest_files_read_manifest(&response, mark_applied, push, difference, error);
    if (status < 0)
        return status;
    for (size_t i = 0; i < push->count; i++)
        record_file_result(push, &push->files[i]);
    if (baseline_rewrite(&session->folder, session_locate(session, "baseline").text, NEW_BASELINE,
                         &push->edits, error) < 0)
        return -EIO;
    return session_save(session, NEW_BASELINE, error);
}

void push_release(struct workspace_push *push)
{
    for (size_t i = 0; i < push->count; i++)
        free((char *)push->files[i].path.data);
    changes_release(&push->guest);
    buffer_free(&push->storage);
    buffer_free(&push->edits);
    json_release(&push->object_trees);
    json_release(&push->state_trees);
    json_release(&push->applied);
    report_release(&push->report);
}
