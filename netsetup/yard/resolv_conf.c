#include "netsetup/yard/resolv_conf.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/net/address.h"

#define FIRST_LINE "# Written by postern attach, and removed by postern detach.\n"

static bool find_directory(const char *namespace_path, char *directory, size_t size)
{
    struct slice name = slice_of(namespace_path);

    slice_strip_prefix(&name, "/var");
    return slice_strip_prefix(&name, "/run/netns/") && !slice_contains(name, "/") &&
           !slice_starts_with(name, ".") &&
           text_format(directory, size, "/etc/netns/%.*s", SLICE_ARGS(name));
}

static bool is_operator_file(int directory)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(4 * KIB);
    int status = file_read(directory, "resolv.conf", &text);

    return status != -ENOENT && !slice_starts_with(buffer_slice(&text), FIRST_LINE);
}

void resolv_conf_add(const char *namespace_path, uint32_t resolver)
{
    char path[PATH_MAX], text[128];

    if (!find_directory(namespace_path, path, sizeof(path)))
        return;

    CLEANUP(fd_close) int directory = directory_make(AT_FDCWD, path, 0755);
    TEXT_FORMAT(text, FIRST_LINE "nameserver %s\n", ipv4_format(resolver).text);
    if (directory >= 0 && !is_operator_file(directory))
        ignore_result(file_write(directory, "resolv.conf", slice_of(text), 0644));
}

void resolv_conf_remove(const char *namespace_path)
{
    char path[PATH_MAX];

    if (!find_directory(namespace_path, path, sizeof(path)))
        return;

    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, path);
    if (directory >= 0 && !is_operator_file(directory) &&
        unlinkat(directory, "resolv.conf", 0) == 0)
        rmdir(path);
}
