#include "lib/confine/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

/* A file in the sandbox's directory, with one line for each controller's cgroup path. */
#define PATHS_FILE "cgroups"
#define KEEPERS_CGROUP "keepers"
#define UNIFIED_CONTROLLERS "+cpu +memory +pids"

enum cgroup_controller {
    CPU,
    CPUACCT,
    MEMORY,
    PIDS,
    FREEZER,
    CONTROLLER_COUNT,
};

enum {
    PERIOD_US = 100000,
    REMOVE_TRIES = 2000,
    REMOVE_PAUSE_US = 5000,
};

static const char *const controllers[] = {"cpu", "cpuacct", "memory", "pids", "freezer"};

struct cgroup_paths {
    char paths[CONTROLLER_COUNT][KIB];
};

static bool is_unified(const struct cgroup_paths *cgroups)
{
    return strcmp(cgroups->paths[CPU], cgroups->paths[FREEZER]) == 0;
}

static bool list_contains(struct slice list, char separator, const char *name)
{
    for (struct slice item; slice_next(&list, separator, &item);)
        if (slice_is(slice_trim(item), name))
            return true;
    return false;
}

static int open_in(const char *directory, const char *name, int flags)
{
    char path[PATH_MAX];

    return directory[0] && TEXT_FORMAT(path, "%s/%s", directory, name)
               ? open(path, flags | O_CLOEXEC, 0644)
               : -1;
}

static int read_text(const char *directory, const char *name, struct buffer *text)
{
    CLEANUP(fd_close) int fd = open_in(directory, name, O_RDONLY);
    return fd < 0 ? -ENOENT : fd_read_all(fd, text);
}

static int write_text(const char *directory, const char *name, const char *text)
{
    CLEANUP(fd_close) int fd = open_in(directory, name, O_WRONLY | O_CREAT);
    return fd < 0 ? errno_code() : fd_write_all(fd, slice_of(text));
}

static int write_number(const char *directory, const char *name, uint64_t number, const char *rest)
{
    char text[48];

    TEXT_FORMAT(text, "%" PRIu64 "%s", number, rest);
    return write_text(directory, name, text);
}

static struct slice nth_word(struct slice line, unsigned index)
{
    struct slice word = {0};

    while (slice_next_word(&line, &word) && index-- > 0)
        continue;
    return word;
}

/* This process's cgroup for a controller. Lines of /proc/self/cgroup are "ID:CONTROLLERS:PATH". */
static struct slice find_own_cgroup(struct slice memberships, const char *controller)
{
    for (struct slice line, names; slice_next(&memberships, '\n', &line);)
        if (slice_cut(line, ':', NULL, &line) && slice_cut(line, ':', &names, &line) &&
            list_contains(names, ',', controller))
            return line;
    return SLICE("/");
}

static bool has_needed_controllers(const char *directory)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(4 * KIB);

    return read_text(directory, "cgroup.controllers", &text) == 0 &&
           list_contains(buffer_slice(&text), ' ', "cpu") &&
           list_contains(buffer_slice(&text), ' ', "memory") &&
           list_contains(buffer_slice(&text), ' ', "pids");
}

/*
 * Finds the directory under which each controller's cgroups go, and returns the cgroup version or
 * 0. With v2, every base is the root of the hierarchy.
 */
static int find_bases(const struct cgroup_host *host, struct cgroup_paths *bases)
{
    CLEANUP(buffer_free) struct buffer mounts = BUFFER_UP_TO(64 * MIB), own = BUFFER_UP_TO(MIB);
    unsigned found = 0;

    if (read_text(host->proc_directory, "mountinfo", &mounts) < 0 ||
        read_text(host->proc_directory, "cgroup", &own) < 0)
        return 0;
    for (struct slice rest = buffer_slice(&mounts), line; slice_next(&rest, '\n', &line);) {
        const char *dash = memmem(line.data, line.size, " - cgroup", strlen(" - cgroup"));
        const struct slice kind = slice_skip(line, dash ? (size_t)(dash - line.data) : line.size);
        const struct slice root = nth_word(line, 3), mount_point = nth_word(line, 4);
        char top[KIB];

        TEXT_COPY(top, mount_point);
        if (slice_is(nth_word(kind, 1), "cgroup2") && has_needed_controllers(top)) {
            for (enum cgroup_controller controller = 0; controller < CONTROLLER_COUNT; controller++)
                TEXT_COPY(bases->paths[controller], mount_point);
            return 2;
        }
        for (enum cgroup_controller controller = 0; dash && controller < CONTROLLER_COUNT;
             controller++) {
            if (!list_contains(nth_word(kind, 3), ',', controllers[controller]))
                continue;

            struct slice below = find_own_cgroup(buffer_slice(&own), controllers[controller]);
            if (root.size > 1 && slice_equal(slice_head(below, root.size), root))
                below = slice_skip(below, root.size);
            slice_strip_suffix(&below, "/");
            TEXT_FORMAT(bases->paths[controller], "%s%.*s", top, SLICE_ARGS(below));
            found |= 1U << controller;
        }
    }
    return found + 1 == 1U << CONTROLLER_COUNT;
}

int cgroup_version(const struct cgroup_host *host)
{
    return find_bases(host, &(struct cgroup_paths){0});
}

/*
 * Creates each level of `parent` below `path` with the controllers enabled, and appends it to
 * `path`.
 */
static int create_parents(char path[KIB], struct slice parent)
{
    int status = 0;

    for (struct slice part; status == 0 && slice_next(&parent, '/', &part);) {
        const size_t length = strlen(path);
        char above[KIB];
        if (part.size == 0)
            continue;
        TEXT_COPY(above, slice_of(path));
        text_format(path + length, KIB - length, "/%.*s", SLICE_ARGS(part));
        status = mkdir(path, 0755) < 0 && errno != EEXIST ? errno_code() : 0;
        if (status == 0 && !has_needed_controllers(path))
            status = write_text(above, "cgroup.subtree_control", UNIFIED_CONTROLLERS);
    }
    return status < 0 ? status : write_text(path, "cgroup.subtree_control", UNIFIED_CONTROLLERS);
}

/* Failure to limit swap is ignored, because a host without swap accounting lacks that file. */
static int set_limits(const struct cgroup_paths *cgroups, const struct cgroup_limits *limits)
{
    const char *cpu = cgroups->paths[CPU], *memory = cgroups->paths[MEMORY];
    const uint64_t quota_us = (uint64_t)limits->cpu_millis * PERIOD_US / 1000;
    const bool unified = is_unified(cgroups);
    int status = write_number(cpu, unified ? "cpu.max" : "cpu.cfs_quota_us", quota_us,
                              unified ? " 100000" : "");

    if (status == 0)
        status = write_number(memory, unified ? "memory.max" : "memory.limit_in_bytes",
                              limits->memory, "");
    write_number(memory, unified ? "memory.swap.max" : "memory.memsw.limit_in_bytes",
                 unified ? 0 : limits->memory, "");
    /* v1 accounts for socket buffers separately, and only if they have a limit. */
    if (!unified)
        write_number(memory, "memory.kmem.tcp.limit_in_bytes", limits->memory / 4, "");
    return status < 0 ? status : write_number(cgroups->paths[PIDS], "pids.max", limits->pids, "");
}

int cgroup_create(const struct cgroup_host *host, int directory, const char *name,
                  const struct cgroup_limits *limits, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(64 * KIB);
    struct cgroup_paths bases = {0}, cgroups;
    const int version = find_bases(host, &bases);
    int status = version == 2 ? create_parents(bases.paths[0], slice_of(host->parent)) : 0;

    if (version == 0)
        return FAIL(error, -ENOTSUP, "this host has no cgroups for CPU, memory and processes");
    if (status < 0)
        return FAIL_CAUSE(error, status,
                          "cannot prepare the cgroup %s (see vm.cgroup in the config)",
                          bases.paths[0]);
    for (enum cgroup_controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        TEXT_FORMAT(cgroups.paths[controller], "%s/postern-%s",
                    bases.paths[version == 2 ? 0 : controller], name);
        buffer_format(&text, "%s\n", cgroups.paths[controller]);
    }
    if ((status = file_write(directory, PATHS_FILE, buffer_slice(&text), 0600)) < 0)
        return FAIL_CAUSE(error, status, "cannot note the sandbox's cgroups");
    for (enum cgroup_controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (mkdir(cgroups.paths[controller], 0755) < 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot make the cgroup %s", cgroups.paths[controller]);
    status = set_limits(&cgroups, limits);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot set the sandbox's limits") : 0;
}

/* Reads PATHS_FILE. The paths are empty if the sandbox has no cgroups. */
static struct cgroup_paths load_paths(int directory)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(64 * KIB);
    struct cgroup_paths cgroups = {0};

    ignore_result(file_read(directory, PATHS_FILE, &text));

    struct slice rest = buffer_slice(&text), line;
    for (size_t i = 0; i < CONTROLLER_COUNT && slice_cut(rest, '\n', &line, &rest); i++)
        TEXT_COPY(cgroups.paths[i], line);
    return cgroups;
}

/* With v1, writing to "tasks" moves one thread, which is much faster than moving a process. */
int cgroup_enter(int directory, struct error *error)
{
    const struct cgroup_paths cgroups = load_paths(directory);
    const bool unified = is_unified(&cgroups);

    for (size_t i = 0; i < (unified ? 1 : CONTROLLER_COUNT); i++) {
        int status = write_text(cgroups.paths[i], unified ? "cgroup.procs" : "tasks", "0");
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot enter the cgroup %s", cgroups.paths[i]);
    }
    return 0;
}

void cgroup_enter_keepers(int directory)
{
    const struct cgroup_paths cgroups = load_paths(directory);
    char path[PATH_MAX];

    if (cgroups.paths[0][0] && is_unified(&cgroups) &&
        TEXT_FORMAT(path, "%s/../" KEEPERS_CGROUP, cgroups.paths[0]) &&
        (mkdir(path, 0755) == 0 || errno == EEXIST))
        write_text(path, "cgroup.procs", "0");
}

struct cgroup_files cgroup_open_files(int directory)
{
    const struct cgroup_paths cgroups = load_paths(directory);
    const bool unified = is_unified(&cgroups);

    return (struct cgroup_files){
        open_in(cgroups.paths[MEMORY], unified ? "memory.events" : "memory.oom_control", O_RDONLY),
        open_in(cgroups.paths[PIDS], "pids.events", O_RDONLY),
        open_in(cgroups.paths[FREEZER], unified ? "cgroup.freeze" : "freezer.state", O_WRONLY),
        open_in(cgroups.paths[unified ? CPU : CPUACCT], unified ? "cpu.stat" : "cpuacct.usage",
                O_RDONLY),
        open_in(cgroups.paths[MEMORY], "memory.stat", O_RDONLY),
        unified,
    };
}

uint64_t cgroup_count_memory_kills(const struct cgroup_files *files)
{
    return fd_read_counter(files->memory_events, "oom_kill ");
}

uint64_t cgroup_count_refused_forks(const struct cgroup_files *files)
{
    return fd_read_counter(files->pid_events, "max ");
}

uint64_t cgroup_count_cpu_us(const struct cgroup_files *files)
{
    return files->is_unified ? fd_read_counter(files->cpu_usage, "usage_usec ")
                             : fd_read_counter(files->cpu_usage, "") / 1000;
}

uint64_t cgroup_count_unreclaimable_memory(const struct cgroup_files *files)
{
    return fd_read_counter(files->memory_usage, files->is_unified ? "anon " : "rss ") +
           fd_read_counter(files->memory_usage, "shmem ");
}

int cgroup_freeze(const struct cgroup_files *files, bool frozen)
{
    static const char *const words[2][2] = {{"THAWED", "FROZEN"}, {"0", "1"}};
    return fd_write_all(files->freezer, slice_of(words[files->is_unified][frozen]));
}

static uint64_t read_counter(const char *directory, const char *name, const char *key)
{
    CLEANUP(fd_close) int fd = open_in(directory, name, O_RDONLY);
    return fd_read_counter(fd, key);
}

void cgroup_read_usage(int directory, uint64_t *cpu_us, uint64_t *memory_peak)
{
    const struct cgroup_paths cgroups = load_paths(directory);
    const bool unified = is_unified(&cgroups);

    *cpu_us = unified ? read_counter(cgroups.paths[CPU], "cpu.stat", "usage_usec ")
                      : read_counter(cgroups.paths[CPUACCT], "cpuacct.usage", "") / 1000;
    *memory_peak = read_counter(cgroups.paths[MEMORY],
                                unified ? "memory.peak" : "memory.max_usage_in_bytes", "");
}

static void kill_processes(const struct cgroup_paths *cgroups)
{
    CLEANUP(buffer_free) struct buffer pids = BUFFER_UP_TO(64 * MIB);
    uint64_t pid;

    if (is_unified(cgroups)) {
        write_text(cgroups->paths[0], "cgroup.kill", "1");
        return;
    }
    /*
     * Freeze first, so that no process can fork, or exit and have its pid reused, before the kill.
     */
    write_text(cgroups->paths[FREEZER], "freezer.state", "FROZEN");
    read_text(cgroups->paths[FREEZER], "cgroup.procs", &pids);
    for (struct slice rest = buffer_slice(&pids), line; slice_next(&rest, '\n', &line);)
        if (slice_to_number(line, 10, INT32_MAX, &pid) == 0 && pid > 1)
            kill((pid_t)pid, SIGKILL);
    write_text(cgroups->paths[FREEZER], "freezer.state", "THAWED");
}

void cgroup_kill(int directory)
{
    const struct cgroup_paths cgroups = load_paths(directory);

    kill_processes(&cgroups);
    if (is_unified(&cgroups))
        write_text(cgroups.paths[0], "cgroup.freeze", "0");
}

int cgroup_remove(int directory)
{
    const struct cgroup_paths cgroups = load_paths(directory);
    unsigned tries = 0;

    for (size_t i = 0; i < CONTROLLER_COUNT && cgroups.paths[i][0]; i++) {
        while (rmdir(cgroups.paths[i]) < 0 && errno != ENOENT) {
            if (errno != EBUSY || ++tries == REMOVE_TRIES)
                return errno_code();
            kill_processes(&cgroups);
            usleep(REMOVE_PAUSE_US);
        }
    }
    return 0;
}
