#include "cli/sandbox/capabilities.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

static unsigned powers_of_process(int proc, const char *pid)
{
    CLEANUP(buffer_free) struct buffer status = BUFFER_UP_TO(64 * KIB);
    uint64_t permitted = 0;
    char path[64];

    TEXT_FORMAT(path, "%s/status", pid);
    ignore_result(file_read(proc, path, &status));
    for (struct slice rest = buffer_slice(&status), line; slice_next(&rest, '\n', &line);)
        if (slice_strip_prefix(&line, "CapPrm:"))
            ignore_result(slice_to_number(slice_trim(line), 16, UINT64_MAX, &permitted));
    return (permitted >> CAP_NET_ADMIN & 1 ? POWER_NET_ADMIN : 0) |
           (permitted >> CAP_NET_RAW & 1 ? POWER_NET_RAW : 0);
}

unsigned powers_in_namespace(const char *path)
{
    CLEANUP(fd_close) int proc = directory_open(AT_FDCWD, "/proc");
    CLEANUP(listing_free) struct listing entries = {0};
    struct stat wanted, found;
    unsigned powers = 0;
    char link[64];

    if (stat(path, &wanted) < 0 || directory_list(proc, "", &entries) < 0)
        return 0;
    for (size_t i = 0; i < entries.count; i++)
        if (ascii_is_digit(entries.names[i][0]) &&
            TEXT_FORMAT(link, "%s/ns/net", entries.names[i]) &&
            fstatat(proc, link, &found, 0) == 0 && found.st_ino == wanted.st_ino &&
            found.st_dev == wanted.st_dev)
            powers |= powers_of_process(proc, entries.names[i]);
    return powers;
}

/* Any set counts: a program that is set-user-ID gets all of the bounding one. */
unsigned powers_in_container(const json_t *config)
{
    json_t *sets = json_object_get(json_object_get(config, "process"), "capabilities"), *set, *item;
    unsigned powers = 0;
    const char *name;
    size_t i;

    json_object_foreach(sets, name, set)
        json_array_foreach(set, i, item)
            for (unsigned power = POWER_NET_ADMIN; power <= POWER_NET_RAW; power++)
                powers |= slice_is(json_slice(item), powers_name(power)) ? power : 0;
    return powers;
}

const char *powers_name(unsigned powers)
{
    static const char *const names[] = {"", "CAP_NET_ADMIN", "CAP_NET_RAW",
                                        "CAP_NET_ADMIN and CAP_NET_RAW"};
    return names[powers % ARRAY_SIZE(names)];
}

void powers_warn(unsigned powers, json_t *warnings)
{
    if (powers & POWER_NET_ADMIN)
        json_array_append_new(
            warnings, json_string("the workload keeps CAP_NET_ADMIN, with which it can remove "
                                  "the rules that hold it; drop that capability"));
    if (powers & POWER_NET_RAW)
        json_array_append_new(warnings,
                              json_string("the workload keeps CAP_NET_RAW, with which it can send "
                                          "frames that no rule sees; drop that capability"));
}
