#include "cli/transfer.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/output.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/pack.h"
#include "lib/files/path.h"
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

int transfer_call(const struct remote *remote, const char *method, const char *format,
                  const int *upload, struct response *response, struct error *error)
{
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(64 * KIB);

    buffer_format(&target,
                  "%s?format=%s&path=", client_sandbox_target(remote->sandbox, "/files").text,
                  format);
    url_encode(&target, slice_of(remote->path), "/");
    buffer_add_text(&target, remote->user ? "&user=" : "");
    url_encode(&target, slice_of(remote->user), "");
    if (!buffer_text(&target))
        return FAIL(error, -EINVAL, "the path is too long");
    if (upload)
        lseek(*upload, 0, SEEK_SET);
    return client_open(remote->invocation,
                       &(struct request){method, buffer_text(&target), .upload = upload}, response,
                       error);
}

static int pack_ordinary(void *packer, const struct found_file *file, struct error *error)
{
    const mode_t mode = file->facts.st_mode;
    char remark[KIB];

    if (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode))
        return pack_file(packer, file, error);
    TEXT_FORMAT(remark, "left out %.900s, which is a device, a pipe or a socket", file->path);
    print_note(remark);
    return 0;
}

int transfer_pack(const char *local, bool merges, struct shipment *shipment, struct error *error)
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, local);
    const int archive = shipment->archive = transfer_open_scratch(error);
    CLEANUP(packer_free) struct packer packer = PACKER_TO(archive);
    char source[PATH_MAX];

    shipment->merges = directory >= 0 && (merges || strcmp(local, ".") == 0 ||
                                          slice_ends_with(slice_of(local), "/."));
    TEXT_FORMAT(source, shipment->merges ? "%s/." : "%s", local);

    int status = archive < 0 ? archive : walk_tree(source, pack_ordinary, &packer, error);
    if (status == 0)
        status = pack_finish(&packer, error);
    return status == -ENOENT ? -EINVAL : status;
}

int transfer_send(struct shipment *shipment, const struct remote *remote, struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    CLEANUP(fd_close) int archive = fd_take(&shipment->archive);

    return transfer_call(remote, "PUT", shipment->merges ? "tar" : "copy", &archive, &response,
                         error);
}

int transfer_in(const char *local, const struct remote *remote, struct error *error)
{
    struct shipment shipment;
    int status = transfer_pack(local, false, &shipment, error);

    if (status == 0)
        status = transfer_send(&shipment, remote, error);
    fd_close(&shipment.archive);
    return status;
}

int transfer_unpack(struct response *response, struct unpacker *unpacker, struct error *error)
{
    int status = 0;

    unpacker->distrusts_links = true;
    unpacker->note = print_note;
    for (struct slice piece; status == 0 && !response->ended;) {
        if (response_next_piece(response, &piece, error) < 0)
            return FAIL(error, -EIO,
                        "the transfer was broken off; 'postern log --type file' says why");
        status = unpack_feed(unpacker, piece, error);
    }
    return status < 0 ? status : unpack_finish(unpacker, error);
}

/* The name of what comes is the one that was asked for, whatever the guest calls it. */
int transfer_out(const struct remote *remote, const char *local, struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;
    struct slice asked = slice_of(remote->path);
    char place[PATH_MAX];
    int status = transfer_call(remote, "GET", "tar", NULL, &response, error);

    while (slice_strip_suffix(&asked, "/"))
        continue;

    const bool is_named = path_is_plain(path_last(asked));
    TEXT_FORMAT(place, is_named ? "%s" : "%s/", local);
    if (status < 0 || (status = unpack_onto(&unpacker, place, error)) < 0)
        return status;
    if (is_named && !unpacker.top[0])
        TEXT_COPY(unpacker.top, path_last(asked));
    return transfer_unpack(&response, &unpacker, error);
}
