#include "cli/workspace/guest/guest_files.h"

#include "lib/base/digest.h"
#include "lib/base/file.h"

struct ordered_listing {
    record_visitor *visit;
    void *context;
    char last[PATH_MAX];
    bool last_is_directory;
};

int guest_files_read_manifest(struct api_response *response, record_visitor *visit, void *context,
                              uint64_t *fingerprint, struct error *error)
{
    struct manifest_record record;
    struct slice text;
    int status;

    while ((status = response_next_item(response, '\0', &text, error)) > 0) {
        if (manifest_parse(text, &record) < 0)
            break;
        if (record.kind == MANIFEST_END) {
            *fingerprint = record.stamp;
            return transfer_await_end(response, error);
        }
        if ((status = visit(context, &record, error)) < 0)
            return status;
    }
    return status < 0 ? status : FAIL(error, -EBADMSG, "the guest's list of files is not valid");
}

/* Checks that each path appears once, in order, and after its parent directory. */
static int visit_in_order(void *context, const struct manifest_record *record, struct error *error)
{
    struct ordered_listing *listing = context;
    const struct slice last = slice_of(listing->last);

    if (record->kind == MANIFEST_ABSENT || path_compare(last, record->path) >= 0 ||
        !path_is_within(listing->last_is_directory ? last : path_parent(last),
                        path_parent(record->path)))
        return FAIL(error, -EBADMSG, "the guest's list of files is not in order");
    TEXT_COPY(listing->last, record->path);
    listing->last_is_directory = record->kind == MANIFEST_DIRECTORY;
    return listing->visit(listing->context, record, error);
}

int guest_files_list(const struct remote_path *remote, record_visitor *visit, void *context,
                     uint64_t *fingerprint, struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    struct ordered_listing listing = {visit, .context = context};
    const int status =
        transfer_call(remote, "manifest", (struct api_request){.method = "GET"}, &response, error);

    return status < 0
               ? status
               : guest_files_read_manifest(&response, visit_in_order, &listing, fingerprint, error);
}

int guest_files_take_fingerprint(const struct remote_path *remote, uint64_t *fingerprint,
                                 struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    struct slice line = {0};
    int status = transfer_call(remote, "fingerprint", (struct api_request){.method = "GET"},
                               &response, error);

    if (status == 0)
        status = response_next_line(&response, &line, error);
    if (status >= 0 && slice_to_number(line, 16, UINT64_MAX, fingerprint) < 0)
        return FAIL(error, -EBADMSG, "the guest's fingerprint of %s is not valid", remote->path);
    return status < 0 ? status : transfer_await_end(&response, error);
}

static int send_paths(void *paths, int socket, struct error *error)
{
    const int status = client_send_chunk(socket, buffer_slice(paths));

    return status < 0 ? FAIL_CAUSE(error, status, "cannot talk to the gateway") : 0;
}

static int keep_if_allowed(struct unpacker *unpacker, struct slice path)
{
    fetch_filter *const *filter = unpacker->context;

    return (*filter)(path, unpacker->reader.entry.kind == TAR_SYMLINK)
               ? unpack_commit_temp_file(unpacker)
               : 0;
}

int guest_files_fetch(const struct workspace_session *session, const struct buffer *paths,
                      const char *directory, fetch_filter *filter, struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;
    const struct api_request request = {"POST", .produce = send_paths, .producer = (void *)paths};

    folder_remove(&session->folder, directory);

    int status = folder_make_directory(&session->folder, directory, error);
    if (status < 0)
        return status;
    unpack_set_directory(&unpacker, status);
    if (paths->failed)
        return FAIL(error, -EFBIG, "the paths of the guest's changes come to over %zu MiB",
                    PATH_LIST_MAX / MIB);
    if (buffer_size(paths) == 0)
        return 0;
    unpacker.writes_in_place_if_new = !filter;
    unpacker.on_temp_file = filter ? keep_if_allowed : NULL;
    unpacker.context = &filter;
    status = transfer_call(&session->remote, "collect", request, &response, error);
    return status < 0 ? status : transfer_unpack(&response, &unpacker, error);
}

void guest_files_hash_data(void *hasher, struct slice bytes)
{
    hasher_add(hasher, bytes);
}
