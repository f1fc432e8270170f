#include "cli/workspace/push/upload.h"

#include "cli/workspace/git/export.h"
#include "cli/workspace/guest/guest_files.h"
#include "cli/workspace/state/baseline.h"
#include "lib/files/git_path.h"

#define SENT "scratch/sent"
#define FIRST_BASELINE "scratch/baseline"

int loan_add_repository(struct session *session, const char *path, json_t *git_trees,
                        struct error *error)
{
    CLEANUP(repository_release) struct repository repository = {0};
    const int found = repository_open_in_folder(&repository, &session->folder, path, error);

    if (found <= 0)
        return found;

    json_t *record = json_object();
    map_put(session_repositories(session), slice_of(path), record);
    return repository_open_store(&repository, session->id, error) < 0
               ? -EIO
               : export_prepare(&repository, record, git_trees, error);
}

int loan_prepare(struct loan *loan, struct invocation *invocation, const char *folder,
                 const char *guest_path, struct transfer_size *size, struct error *error)
{
    const char *path;
    json_t *value;
    int status = session_begin(&loan->session, invocation, folder, guest_path, error);

    loan->git_trees = json_array();
    if (status == 0)
        sessions_prune(&loan->session.folder, invocation);
    if (status == 0)
        status = selection_make(&loan->selection, &loan->session.folder, size, error);
    json_object_foreach(loan->selection.repositories, path, value)
        if (status == 0)
            status = loan_add_repository(&loan->session, path, loan->git_trees, error);
    return status < 0 ? status : export_walk(loan->git_trees, transfer_measure_file, size, error);
}

struct sending {
    struct packer packer;
    struct hasher *hasher;
    struct baseline_writer sent;
};

static void release_sending(struct sending *sending)
{
    packer_free(&sending->packer);
    hasher_free(&sending->hasher);
    baseline_abandon(&sending->sent);
}

static int send_file(void *context, const struct found_file *file, struct error *error)
{
    struct sending *sending = context;
    const struct manifest_record record = manifest_describe(slice_of(file->path), &file->facts);

    if (record.kind == MANIFEST_OTHER)
        return 0;

    const int status = pack_file(&sending->packer, file, error);
    baseline_write(&sending->sent, record.path,
                   (struct baseline_entry){.host_stamp = local_file_stamp(&file->facts),
                                           .digest = hasher_finish(sending->hasher),
                                           .mode = record.mode,
                                           .kind = record.kind,
                                           .host_has_copy = true});
    return status;
}

static int send_archive(void *context, int socket, struct error *error)
{
    struct loan *loan = context;
    const struct folder *folder = &loan->session.folder;
    CLEANUP(release_sending)
    struct sending sending = {transfer_packer_to(socket), .hasher = hasher_new()};
    int status =
        sending.hasher ? baseline_create(&sending.sent, folder, SENT, error) : FAIL_MEMORY(error);

    sending.packer.observe = guest_files_hash_piece;
    sending.packer.observer = sending.hasher;
    if (status == 0)
        status = walk_chosen(folder->directory, buffer_slice(&loan->selection.paths), send_file,
                             &sending, error);
    sending.packer.observe = NULL;
    if (status == 0)
        status = export_walk(loan->git_trees, pack_file, &sending.packer, error);
    if (status == 0)
        status = pack_finish(&sending.packer, error);
    return status < 0 ? status : baseline_finish(&sending.sent, error);
}

int loan_send(struct loan *loan, const json_t *sandbox, struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    const struct request request = {"POST", .produce = send_archive, .producer = loan};
    int status = session_assign(&loan->session, sandbox, error);

    if (status == 0)
        status = transfer_call(&loan->session.remote, "update", request, &response, error);
    return status < 0 ? status : transfer_await_end(&response, error);
}

struct first_listing {
    struct baseline_reader sent;
    struct baseline_writer baseline;
};

/* All of git's files count as the host's, which has every object that it sent. */
static int note_listed(void *context, const struct manifest_record *record, struct error *error)
{
    struct first_listing *listing = context;
    const enum git_part part = git_path_classify(record->path);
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

int loan_conclude(struct loan *loan, uint64_t *fingerprint, struct error *error)
{
    const struct folder *folder = &loan->session.folder;
    struct first_listing listing = {0};
    int status = baseline_open(&listing.sent, folder, SENT, error);

    if (status == 0)
        status = baseline_create(&listing.baseline, folder, FIRST_BASELINE, error);
    if (status == 0)
        status = guest_files_list(&loan->session.remote, note_listed, &listing, fingerprint, error);
    if (status == 0)
        status = baseline_finish(&listing.baseline, error);
    baseline_close(&listing.sent);
    baseline_abandon(&listing.baseline);
    return status < 0 ? status : session_save(&loan->session, FIRST_BASELINE, error);
}

void loan_release(struct loan *loan)
{
    selection_release(&loan->selection);
    json_release(&loan->git_trees);
    session_release(&loan->session);
}
