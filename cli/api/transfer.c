#include "cli/api/transfer.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/base/interrupt.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/formats/units.h"
#include "lib/net/authority.h"

int transfer_open_scratch(struct error *error)
{
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/postern-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/var/tmp");

    const int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return FAIL_ERRNO(error, "cannot make %s (TMPDIR chooses where)", path);
    unlink(path);
    return file;
}

int transfer_read_limits(struct invocation *invocation, struct transfer_size *size,
                         struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    const int status = client_get(invocation, "/v1/status", &reply, error);
    const json_t *limits = json_object_get(reply, "files");

    *size = TRANSFER_SIZE_UNLIMITED;
    if (limits) {
        size->size_max = json_count(limits, "max_size");
        size->count_max = json_count(limits, "max_count");
    }
    return status;
}

int transfer_measure(struct transfer_size *size, struct slice path, uint64_t file_size,
                     struct error *error)
{
    size->size += TAR_BLOCK + (file_size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
    size->count++;
    if (size->size > size->size_max)
        return FAIL(error, -EINVAL,
                    "with %.*s, of %s, the files are too large: a transfer may have up to %s "
                    "(files.max_size in the config)",
                    SLICE_ARGS(slice_head(path, 300)), units_format_size(file_size).text,
                    units_format_size(size->size_max).text);
    if (size->count > size->count_max)
        return FAIL(error, -EINVAL,
                    "a transfer may have up to %ju files (files.max_count in the config)",
                    (uintmax_t)size->count_max);
    return 0;
}

int transfer_measure_file(void *context, const struct walk_entry *file, struct error *error)
{
    return transfer_measure(context, slice_of(file->path),
                            S_ISREG(file->info.st_mode) ? (uint64_t)file->info.st_size : 0, error);
}

int transfer_measure_tree(const char *local, struct transfer_size *size, struct error *error)
{
    const int status = walk_tree(local, transfer_measure_file, size, error);

    return status == -ENOENT ? -EINVAL : status;
}

int transfer_call(const struct remote_path *remote, const char *format, struct api_request request,
                  struct api_response *response, struct error *error)
{
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(64 * KIB);

    buffer_format(&target,
                  "%s?format=%s&path=", client_sandbox_target(remote->sandbox, "/files").text,
                  format);
    url_encode(&target, slice_of(remote->path), "/");
    buffer_add_text(&target, remote->user ? "&user=" : "");
    url_encode(&target, slice_of(remote->user), "");
    if (!(request.target = buffer_text(&target)))
        return FAIL(error, -EINVAL, "the path is too long");

    const int status = client_open(remote->invocation, &request, response, error);
    return strcmp(response->code, "wrong_state") == 0 ? -EBUSY : status;
}

struct tar_packer transfer_packer_to(int socket)
{
    struct tar_packer packer = PACKER_TO(socket);

    packer.write = client_send_chunk;
    return packer;
}

static int pack_supported_file(void *packer, const struct walk_entry *file, struct error *error)
{
    const mode_t mode = file->info.st_mode;
    char remark[KIB];

    if (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode))
        return pack_file(packer, file, error);
    TEXT_FORMAT(remark, "left out %.900s, which is a device, a pipe or a socket", file->path);
    print_note(remark);
    return 0;
}

static int send_tree(void *source, int socket, struct error *error)
{
    CLEANUP(packer_free) struct tar_packer packer = transfer_packer_to(socket);
    const int status = walk_tree(source, pack_supported_file, &packer, error);

    return status < 0 ? status : pack_finish(&packer, error);
}

int transfer_in(const char *local, bool merges, const struct remote_path *remote,
                struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, local);
    char source[PATH_MAX];

    merges = directory >= 0 &&
             (merges || strcmp(local, ".") == 0 || slice_ends_with(slice_of(local), "/."));
    TEXT_FORMAT(source, merges ? "%s/." : "%s", local);

    const int status = transfer_call(
        remote, merges ? "tar" : "copy",
        (struct api_request){"PUT", .produce = send_tree, .producer = source}, &response, error);
    return status == -EBUSY ? -EINVAL : status;
}

static int next_data(struct api_response *response, struct slice *data, struct error *error)
{
    const int status = response_next_data(response, data, error);

    if (status < 0 && status != -EINTR)
        return FAIL(error, -ECONNRESET,
                    "the transfer was broken off; 'postern log --type file' says why");
    return status;
}

int transfer_unpack(struct api_response *response, struct unpacker *unpacker, struct error *error)
{
    int status = 0;

    unpacker->on_note = print_note;
    for (struct slice data; status == 0 && !response->ended;) {
        status = interrupt_received() ? FAIL(error, -EINTR, "interrupted")
                                      : next_data(response, &data, error);
        if (status == 0)
            status = unpack_feed(unpacker, data, error);
    }
    return status < 0 ? status : unpack_finish(unpacker, error);
}

int transfer_await_end(struct api_response *response, struct error *error)
{
    int status = 0;

    for (struct slice data; status == 0 && !response->ended;)
        status = next_data(response, &data, error);
    return status;
}
