#include "microvm/image/import.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/files/path.h"
#include "lib/ipc/keeper.h"
#include "microvm/image/extract.h"
#include "microvm/image/oci.h"
#include "microvm/image/shelf.h"

#define OUTER "outer"
#define DONOR "../" IMAGE_DEFAULT "/"

static int borrow_kernel(json_t *manifest, struct error *error)
{
    CLEANUP(json_release) json_t *donor = json_load_file(DONOR IMAGE_MANIFEST, 0, NULL);

    json_object_set(manifest, "kernel", json_object_get(donor, "kernel"));
    return link(DONOR IMAGE_KERNEL, SHELF_OUTPUT "/" IMAGE_KERNEL) < 0 ||
                   link(DONOR IMAGE_MODULES, SHELF_OUTPUT "/" IMAGE_MODULES) < 0 ||
                   link(DONOR IMAGE_APT_SOURCES, SHELF_OUTPUT "/" IMAGE_APT_SOURCES) < 0 ||
                   link(DONOR IMAGE_NPM_REGISTRY, SHELF_OUTPUT "/" IMAGE_NPM_REGISTRY) < 0
               ? FAIL_ERRNO(error, "cannot take the kernel of the image '" IMAGE_DEFAULT "'")
               : 0;
}

/* An archive that ends between two files looks whole, but its sender then closes the socket. */
static int receive(struct error *error)
{
    char rest[64 * KIB];

    if (mkdir(OUTER, 0755) < 0 || fd_set_blocking(STDIN_FILENO, true) < 0)
        return FAIL_ERRNO(error, "cannot receive the archive");
    if (extract_archive(STDIN_FILENO, OUTER, false, error) < 0)
        return -EINVAL;
    while (read(STDIN_FILENO, rest, sizeof(rest)) > 0)
        continue;
    return send(STDIN_FILENO, "", 0, MSG_NOSIGNAL) < 0
               ? FAIL(error, -EPIPE, "the upload was broken off")
               : 0;
}

/* The agent reads each command's first variables from there. */
static int write_environment(const json_t *variables, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, SHELF_TREE);
    CLEANUP(fd_close) int etc = path_make(root, SLICE("etc"), (uid_t)-1, 0);
    const json_t *variable;
    size_t i;

    ignore_result(path_read_in_root(root, "etc/environment", &text));
    json_array_foreach(variables, i, variable)
        if (json_is_string(variable) && !strchr(json_string_value(variable), '\n'))
            buffer_format(&text, "\n%s\n", json_string_value(variable));
    unlinkat(etc, "environment", 0);

    const int status = etc < 0       ? etc
                       : text.failed ? -EFBIG
                                     : file_write(etc, "environment", buffer_slice(&text), 0644);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write the image's /etc/environment") : 0;
}

static int unpack_container(int outer, json_t *manifest, struct error *error)
{
    CLEANUP(json_release) json_t *settings = NULL;

    if (mkdir(SHELF_TREE, 0755) < 0)
        return FAIL_ERRNO(error, "cannot make the root");
    if (oci_unpack(outer, SHELF_TREE, &settings, error) < 0)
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
    if (borrow_kernel(manifest, error) < 0 || receive(error) < 0)
        return -EINVAL;

    CLEANUP(fd_close) int outer = directory_open(AT_FDCWD, OUTER);
    if (oci_is_layout(outer))
        return unpack_container(outer, manifest, error);
    if (faccessat(outer, "bin", F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        faccessat(outer, "usr", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return FAIL(error, -EINVAL,
                    "the archive has neither an OCI layout nor /bin or /usr at its top");
    return rename(OUTER, SHELF_TREE) < 0 ? FAIL_ERRNO(error, "cannot make the root") : 0;
}
