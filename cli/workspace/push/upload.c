#include "cli/workspace/push/upload.h"

#include "cli/workspace/git/export.h"
#include "cli/workspace/guest/guest_files.h"
#include "cli/workspace/state/baseline.h"
#include "lib/files/git_path.h"

#define SENT "scratch/sent"
#define FIRST_BASELINE "scratch/baseline"

int upload_add_repository(struct workspace_session *session, const char *path, json_t *git_trees,
                          struct error *error)
{
    CLEANUP(repository_release) struct git_repository repository = {0};
    const int found = repository_open_in_folder(&repository, &session->folder, path, error);

    if (found <= 0)
        return found;

    json_t *record = json_object();
    map_put(session_repositories(session), slice_of(path), record);
    return repository_open_store(&repository, session->id, error) < 0
               ? -EIO
               : export_prepare(&repository, record, git_trees, error);
}

int upload_prepare(struct workspace_upload *upload, struct invocation *invocation,
                   const char *folder, const char *guest_path, struct transfer_size *size,
                   struct error *error)
{
    const char *path;
    json_t *value;
    int status = session_begin(&upload->session, invocation, folder, guest_path, error);

    upload->git_trees = json_array();
    if (status == 0)
        sessions_prune(&upload->session.folder, invocation);
    if (status == 0)
        status = selection_make(&upload->selection, &upload->session.folder, size, error);
    json_object_foreach(upload->selection.repositories, path, value)
        if (status == 0)
            status = upload_add_repository(&upload->session, path, upload->git_trees, error);
    return status < 0 ? status : export_walk(upload->git_trees, transfer_measure_file, size, error);
}

struct upload_stream {
    struct tar_packer packer;
    struct hasher *hasher;
    struct baseline_writer sent;
};

static void release_stream(struct upload_stream *stream)
{
    packer_free(&stream->packer);
    hasher_free(&stream->hasher);
    baseline_close_writer(&stream->sent);
}

static int send_file(void *context, const struct walk_entry *file, struct error *error)
{
    struct upload_stream *stream = context;
    const struct manifest_record record =
        manifest_record_from_stat(slice_of(file->path), &file->info);

    if (record.kind == MANIFEST_OTHER)
        return 0;

    const int status = pack_file(&stream->packer, file, error);
    baseline_write(&stream->sent, record.path,
                   (struct baseline_entry){.host_stamp = local_file_stamp(&file->info),
                                           .digest = hasher_finish(stream->hasher),
                                           .mode = record.mode,
                                           .kind = record.kind,
                                           .host_has_copy = true});
    return status;
}

static int send_archive(void *context, int socket, struct error *error)
{
    struct workspace_upload *upload = context;
    const struct host_folder *folder = &upload->session.folder;
    CLEANUP(release_stream)
    struct upload_stream stream = {transfer_packer_to(socket), .hasher = hasher_new()};
    int status =
        stream.hasher ? baseline_create(&stream.sent, folder, SENT, error) : FAIL_MEMORY(error);

    stream.packer.observe = guest_files_hash_data;
    stream.packer.observer = stream.hasher;
    if (status == 0)
        status = walk_paths(folder->directory, buffer_slice(&upload->selection.paths), send_file,
                            &stream, error);
    stream.packer.observe = NULL;
    if (status == 0)
        status = export_walk(upload->git_trees, pack_file, &stream.packer, error);
    if (status == 0)
        status = pack_finish(&stream.packer, error);
    return status < 0 ? status : baseline_finish(&stream.sent, error);
}

int upload_send(struct workspace_upload *upload, const json_t *sandbox, struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    const struct api_request request = {"POST", .produce = send_archive, .producer = upload};
    int status = session_assign(&upload->session, sandbox, error);

    if (status == 0)
        status = transfer_call(&upload->session.remote, "update", request, &response, error);
    return status < 0 ? status : transfer_await_end(&response, error);
}

struct first_listing {
    struct baseline_reader sent;
    struct baseline_writer baseline;
};

/* Every git file counts as one that the host has, because the host has each object that it sent. */
static int add_to_baseline(void *context, const struct manifest_record *record, struct error *error)
{
    struct first_listing *listing = context;
    const enum git_path_kind part = git_path_classify(record->path);
    struct baseline_entry entry = {
        .mode = record->mode, .kind = record->kind, .host_has_copy = part != GIT_OUTSIDE};

    while (baseline_compare(&listing->sent, record->path) < 0)
        if (baseline_advance(&listing->sent, error) < 0)
            return -EIO;
    if (baseline_compare(&listing->sent, record->path) == 0 &&
        listing->sent.entry.kind == record->kind)
        entry = listing->sent.entry;
    entry.guest_stamp = record->stamp;
    if (part != GIT_SCRATCH)
        baseline_write(&listing->baseline, record->path, entry);
    return 0;
}

int upload_save_baseline(struct workspace_upload *upload, uint64_t *fingerprint,
                         struct error *error)
{
    const struct host_folder *folder = &upload->session.folder;
    struct first_listing listing = {0};
    int status = baseline_open(&listing.sent, folder, SENT, error);

    if (status == 0)
        status = baseline_create(&listing.baseline, folder, FIRST_BASELINE, error);
    if (status == 0)
        status = guest_files_list(&upload->session.remote, add_to_baseline, &listing, fingerprint,
                                  error);
    if (status == 0)
        status = baseline_finish(&listing.baseline, error);
    baseline_close(&listing.sent);
    baseline_close_writer(&listing.baseline);
    return status < 0 ? status : session_save(&upload->session, FIRST_BASELINE, error);
}

void upload_release(struct workspace_upload *upload)
{
    selection_release(&upload->selection);
    json_release(&upload->git_trees);
    session_release(&upload->session);
}
