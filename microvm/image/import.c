#include "microvm/image/import.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/files/path.h"
#include "lib/ipc/protocol/keeper.h"
#include "microvm/image/extract.h"
#include "microvm/image/image_store.h"
#include "microvm/image/oci.h"

#define UPLOAD "outer"
#define DEFAULT_IMAGE "../" IMAGE_DEFAULT "/"

static int link_default_kernel(json_t *manifest, struct error *error)
{
    CLEANUP(json_release)
    json_t *default_manifest = json_load_file(DEFAULT_IMAGE IMAGE_MANIFEST, 0, NULL);

    json_object_set(manifest, "kernel", json_object_get(default_manifest, "kernel"));
    if (link(DEFAULT_IMAGE IMAGE_KERNEL, IMAGE_STORE_OUTPUT "/" IMAGE_KERNEL) < 0 ||
        link(DEFAULT_IMAGE IMAGE_MODULES, IMAGE_STORE_OUTPUT "/" IMAGE_MODULES) < 0 ||
        link(DEFAULT_IMAGE IMAGE_APT_SOURCES, IMAGE_STORE_OUTPUT "/" IMAGE_APT_SOURCES) < 0)
        return FAIL_ERRNO(error, "cannot take the kernel of the image '" IMAGE_DEFAULT "'");
    return 0;
}

/*
 * An upload that breaks off between two files looks like a complete archive. The sender then closes
 * the socket instead of shutting it down, which the empty send() detects.
 */
static int receive_upload(struct error *error)
{
    char rest[64 * KIB];

    if (mkdir(UPLOAD, 0755) < 0 || fd_set_blocking(STDIN_FILENO, true) < 0)
        return FAIL_ERRNO(error, "cannot receive the archive");
    if (extract_archive(STDIN_FILENO, UPLOAD, false, error) < 0)
        return -EINVAL;
    while (read(STDIN_FILENO, rest, sizeof(rest)) > 0)
        continue;
    return send(STDIN_FILENO, "", 0, MSG_NOSIGNAL) < 0
               ? FAIL(error, -EPIPE, "the upload was broken off")
               : 0;
}

/* The agent takes each command's default variables from /etc/environment. */
static int write_environment(const json_t *variables, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, IMAGE_STORE_TREE);
    CLEANUP(fd_close) int etc = path_make_directories(root, SLICE("etc"), (uid_t)-1, 0);
    const json_t *variable;
    size_t i;

    ignore_result(path_read_in_root(root, "etc/environment", &text));
    json_array_foreach(variables, i, variable)
        if (json_is_string(variable) && !strchr(json_string_value(variable), '\n'))
            buffer_format(&text, "\n%s\n", json_string_value(variable));
    unlinkat(etc, "environment", 0);

    int status = etc;
    if (status >= 0)
        status = text.failed ? -EFBIG : file_write(etc, "environment", buffer_slice(&text), 0644);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write the image's /etc/environment") : 0;
}

static int unpack_container(int upload, json_t *manifest, struct error *error)
{
    CLEANUP(json_release) json_t *settings = NULL;

    if (mkdir(IMAGE_STORE_TREE, 0755) < 0)
        return FAIL_ERRNO(error, "cannot make the root");
    if (oci_unpack(upload, IMAGE_STORE_TREE, &settings, error) < 0)
        return -EINVAL;
    if (!json_object_get(manifest, "user"))
        json_object_set_new(
            manifest, "user",
            json_string(json_text(settings, "User")[0] ? json_text(settings, "User") : "root"));
    if (!json_object_get(manifest, "workdir") && json_text(settings, "WorkingDir")[0])
        json_object_set(manifest, "workdir", json_object_get(settings, "WorkingDir"));
    return write_environment(json_object_get(settings, "Env"), error);
}

int import_archive(json_t *manifest, struct error *error)
{
    if (link_default_kernel(manifest, error) < 0 || receive_upload(error) < 0)
        return -EINVAL;

    CLEANUP(fd_close) int upload = directory_open(AT_FDCWD, UPLOAD);
    if (oci_is_layout(upload))
        return unpack_container(upload, manifest, error);
    if (faccessat(upload, "bin", F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        faccessat(upload, "usr", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return FAIL(error, -EINVAL,
                    "the archive has neither an OCI layout nor /bin or /usr at its top");
    return rename(UPLOAD, IMAGE_STORE_TREE) < 0 ? FAIL_ERRNO(error, "cannot make the root") : 0;
}
