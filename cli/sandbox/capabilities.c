#include "cli/sandbox/capabilities.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

static unsigned capabilities_of_process(int proc, const char *pid)
{
    CLEANUP(buffer_free) struct buffer status = BUFFER_UP_TO(64 * KIB);
    uint64_t permitted = 0;
    char path[64];

    TEXT_FORMAT(path, "%s/status", pid);
    ignore_result(file_read(proc, path, &status));
    for (struct slice rest = buffer_slice(&status), line; slice_next(&rest, '\n', &line);)
        if (slice_strip_prefix(&line, "CapPrm:"))
            ignore_result(slice_to_number(slice_trim(line), 16, UINT64_MAX, &permitted));
    return (permitted >> CAP_NET_ADMIN & 1 ? CAPABILITY_NET_ADMIN : 0) |
           (permitted >> CAP_NET_RAW & 1 ? CAPABILITY_NET_RAW : 0);
}

unsigned capabilities_in_namespace(const char *path)
{
    CLEANUP(fd_close) int proc = directory_open(AT_FDCWD, "/proc");
    CLEANUP(listing_free) struct directory_listing entries = {0};
    struct stat wanted, found;
    unsigned capabilities = 0;
    char link[64];

    if (stat(path, &wanted) < 0 || directory_list(proc, "", &entries) < 0)
        return 0;
    for (size_t i = 0; i < entries.count; i++)
        if (ascii_is_digit(entries.names[i][0]) &&
            TEXT_FORMAT(link, "%s/ns/net", entries.names[i]) &&
            fstatat(proc, link, &found, 0) == 0 && found.st_ino == wanted.st_ino &&
            found.st_dev == wanted.st_dev)
            capabilities |= capabilities_of_process(proc, entries.names[i]);
    return capabilities;
}

/* Every set counts, because a set-user-ID program gains the whole bounding set. */
unsigned capabilities_in_container(const json_t *config)
{
    json_t *sets = json_object_get(json_object_get(config, "process"), "capabilities"), *set, *item;
    unsigned capabilities = 0;
    const char *name;
    size_t i;

    json_object_foreach(sets, name, set)
        json_array_foreach(set, i, item)
            for (unsigned capability = CAPABILITY_NET_ADMIN; capability <= CAPABILITY_NET_RAW;
                 capability++)
                capabilities |=
                    slice_is(json_slice(item), capabilities_name(capability)) ? capability : 0;
    return capabilities;
}

const char *capabilities_name(unsigned capabilities)
{
    static const char *const names[] = {"", "CAP_NET_ADMIN", "CAP_NET_RAW",
                                        "CAP_NET_ADMIN and CAP_NET_RAW"};
    return names[capabilities % ARRAY_SIZE(names)];
}

void capabilities_add_warnings(unsigned capabilities, json_t *warnings)
{
    if (capabilities & CAPABILITY_NET_ADMIN)
        json_array_append_new(
            warnings, json_string("the workload keeps CAP_NET_ADMIN, with which it can remove "
                                  "the rules that hold it; drop that capability"));
    if (capabilities & CAPABILITY_NET_RAW)
        json_array_append_new(warnings,
                              json_string("the workload keeps CAP_NET_RAW, with which it can send "
                                          "frames that no rule sees; drop that capability"));
}
