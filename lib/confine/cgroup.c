#include "lib/confine/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define NOTE "cgroups" /* a path for each controller, one to a line */
#define REFUGE "keepers"
#define UNIFIED_CONTROLLERS "+cpu +memory +pids"

enum controller {
    CPU,
    CPU_ACCOUNTS,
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

struct places {
    char paths[CONTROLLER_COUNT][KIB];
};

static bool is_unified(const struct places *places)
{
    return strcmp(places->paths[CPU], places->paths[FREEZER]) == 0;
}

static bool lists(struct slice list, char separator, const char *name)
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

static int load(const char *directory, const char *name, struct buffer *text)
{
    CLEANUP(fd_close) int fd = open_in(directory, name, O_RDONLY);
    return fd < 0 ? -ENOENT : fd_read_all(fd, text);
}

static int store(const char *directory, const char *name, const char *text)
{
    CLEANUP(fd_close) int fd = open_in(directory, name, O_WRONLY | O_CREAT);
    return fd < 0 ? errno_code() : fd_write_all(fd, slice_of(text));
}

static int store_number(const char *directory, const char *name, uint64_t number, const char *rest)
{
    char text[48];

    TEXT_FORMAT(text, "%" PRIu64 "%s", number, rest);
    return store(directory, name, text);
}

static struct slice nth_word(struct slice line, unsigned index)
{
    struct slice word = {0};

    while (slice_next_word(&line, &word) && index-- > 0)
        continue;
    return word;
}

/* A line of /proc/self/cgroup is "NUMBER:CONTROLLERS:PATH". */
static struct slice find_own(struct slice memberships, const char *controller)
{
    for (struct slice line, names; slice_next(&memberships, '\n', &line);)
        if (slice_cut(line, ':', NULL, &line) && slice_cut(line, ':', &names, &line) &&
            lists(names, ',', controller))
            return line;
    return SLICE("/");
}

static bool offers_all(const char *directory)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(4 * KIB);

    return load(directory, "cgroup.controllers", &text) == 0 &&
           lists(buffer_slice(&text), ' ', "cpu") && lists(buffer_slice(&text), ' ', "memory") &&
           lists(buffer_slice(&text), ' ', "pids");
}

/* With version 2 all are the top of the hierarchy. */
static int find_bases(const struct cgroup_host *host, struct places *bases)
{
    CLEANUP(buffer_free) struct buffer mounts = BUFFER_UP_TO(64 * MIB), own = BUFFER_UP_TO(MIB);
    unsigned found = 0;

    if (load(host->process, "mountinfo", &mounts) < 0 || load(host->process, "cgroup", &own) < 0)
        return 0;
    for (struct slice rest = buffer_slice(&mounts), line; slice_next(&rest, '\n', &line);) {
        const char *dash = memmem(line.data, line.size, " - cgroup", strlen(" - cgroup"));
        const struct slice kind = slice_skip(line, dash ? (size_t)(dash - line.data) : line.size);
        const struct slice root = nth_word(line, 3), point = nth_word(line, 4);
        char top[KIB];

        TEXT_COPY(top, point);
        if (slice_is(nth_word(kind, 1), "cgroup2") && offers_all(top)) {
            for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
                TEXT_COPY(bases->paths[each], point);
            return 2;
        }
        for (enum controller each = 0; dash && each < CONTROLLER_COUNT; each++) {
            if (!lists(nth_word(kind, 3), ',', controllers[each]))
                continue;

            struct slice below = find_own(buffer_slice(&own), controllers[each]);
            if (root.size > 1 && slice_equal(slice_head(below, root.size), root))
                below = slice_skip(below, root.size);
            slice_strip_suffix(&below, "/");
            TEXT_FORMAT(bases->paths[each], "%s%.*s", top, SLICE_ARGS(below));
            found |= 1U << each;
        }
    }
    return found + 1 == 1U << CONTROLLER_COUNT;
}

int cgroup_version(const struct cgroup_host *host)
{
    return find_bases(host, &(struct places){0});
}

/* Has the controllers handed down to each level of `parent`, and leaves `path` at the last. */
static int descend(char path[KIB], struct slice parent)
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
        if (status == 0 && !offers_all(path))
            status = store(above, "cgroup.subtree_control", UNIFIED_CONTROLLERS);
    }
    return status < 0 ? status : store(path, "cgroup.subtree_control", UNIFIED_CONTROLLERS);
}

/* A host that does not count swap has no file for it. */
static int set_limits(const struct places *places, const struct cgroup_limits *limits)
{
    const char *cpu = places->paths[CPU], *memory = places->paths[MEMORY];
    const uint64_t quota_us = (uint64_t)limits->cpu_millis * PERIOD_US / 1000;
    const bool unified = is_unified(places);
    int status = store_number(cpu, unified ? "cpu.max" : "cpu.cfs_quota_us", quota_us,
                              unified ? " 100000" : "");

    if (status == 0)
        status = store_number(memory, unified ? "memory.max" : "memory.limit_in_bytes",
                              limits->memory, "");
    store_number(memory, unified ? "memory.swap.max" : "memory.memsw.limit_in_bytes",
                 unified ? 0 : limits->memory, "");
    /* v1 counts sockets' buffers apart, and not at all unless they have a limit. */
    if (!unified)
        store_number(memory, "memory.kmem.tcp.limit_in_bytes", limits->memory / 4, "");
    return status < 0 ? status : store_number(places->paths[PIDS], "pids.max", limits->pids, "");
}

int cgroup_make(const struct cgroup_host *host, int home, const char *name,
                const struct cgroup_limits *limits, struct error *error)
{
    CLEANUP(buffer_free) struct buffer note = BUFFER_UP_TO(64 * KIB);
    struct places bases = {0}, places;
    const int version = find_bases(host, &bases);
    int status = version == 2 ? descend(bases.paths[0], slice_of(host->parent)) : 0;

    if (version == 0)
        return FAIL(error, -ENOTSUP, "this host has no cgroups for CPU, memory and processes");
    if (status < 0)
        return FAIL_CAUSE(error, status,
                          "cannot prepare the cgroup %s (see vm.cgroup in the config)",
                          bases.paths[0]);
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        TEXT_FORMAT(places.paths[each], "%s/postern-%s", bases.paths[version == 2 ? 0 : each],
                    name);
        buffer_format(&note, "%s\n", places.paths[each]);
    }
    if ((status = file_write(home, NOTE, buffer_slice(&note), 0600)) < 0)
        return FAIL_CAUSE(error, status, "cannot note the sandbox's cgroups");
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        if (mkdir(places.paths[each], 0755) < 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot make the cgroup %s", places.paths[each]);
    status = set_limits(&places, limits);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot set the sandbox's limits") : 0;
}

/* All are empty for a sandbox that has none. */
static struct places recall(int home)
{
    CLEANUP(buffer_free) struct buffer note = BUFFER_UP_TO(64 * KIB);
    struct places places = {0};

    ignore_result(file_read(home, NOTE, &note));

    struct slice rest = buffer_slice(&note), line;
    for (size_t i = 0; i < CONTROLLER_COUNT && slice_cut(rest, '\n', &line, &rest); i++)
        TEXT_COPY(places.paths[i], line);
    return places;
}

/* Moving one thread is much quicker than moving a process. */
int cgroup_enter(int home, struct error *error)
{
    const struct places places = recall(home);
    const bool unified = is_unified(&places);

    for (size_t i = 0; i < (unified ? 1 : CONTROLLER_COUNT); i++) {
        int status = store(places.paths[i], unified ? "cgroup.procs" : "tasks", "0");
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot enter the cgroup %s", places.paths[i]);
    }
    return 0;
}

void cgroup_enter_refuge(int home)
{
    const struct places places = recall(home);
    char path[PATH_MAX];

    if (places.paths[0][0] && is_unified(&places) &&
        TEXT_FORMAT(path, "%s/../" REFUGE, places.paths[0]) &&
        (mkdir(path, 0755) == 0 || errno == EEXIST))
        store(path, "cgroup.procs", "0");
}

struct cgroup_gauges cgroup_open_gauges(int home)
{
    const struct places places = recall(home);
    const bool unified = is_unified(&places);

    return (struct cgroup_gauges){
        open_in(places.paths[MEMORY], unified ? "memory.events" : "memory.oom_control", O_RDONLY),
        open_in(places.paths[PIDS], "pids.events", O_RDONLY),
        open_in(places.paths[FREEZER], unified ? "cgroup.freeze" : "freezer.state", O_WRONLY),
        open_in(places.paths[unified ? CPU : CPU_ACCOUNTS], unified ? "cpu.stat" : "cpuacct.usage",
                O_RDONLY),
        open_in(places.paths[MEMORY], "memory.stat", O_RDONLY),
        unified,
    };
}

uint64_t cgroup_count_memory_kills(const struct cgroup_gauges *gauges)
{
    return fd_read_counter(gauges->memory_events, "oom_kill ");
}

uint64_t cgroup_count_refused_forks(const struct cgroup_gauges *gauges)
{
    return fd_read_counter(gauges->pid_events, "max ");
}

uint64_t cgroup_count_cpu_us(const struct cgroup_gauges *gauges)
{
    return gauges->is_unified ? fd_read_counter(gauges->cpu_usage, "usage_usec ")
                              : fd_read_counter(gauges->cpu_usage, "") / 1000;
}

uint64_t cgroup_count_memory_held(const struct cgroup_gauges *gauges)
{
    return fd_read_counter(gauges->memory_usage, gauges->is_unified ? "anon " : "rss ") +
           fd_read_counter(gauges->memory_usage, "shmem ");
}

int cgroup_freeze(const struct cgroup_gauges *gauges, bool frozen)
{
    static const char *const words[2][2] = {{"THAWED", "FROZEN"}, {"0", "1"}};
    return fd_write_all(gauges->freezer, slice_of(words[gauges->is_unified][frozen]));
}

static uint64_t read_counter(const char *directory, const char *name, const char *key)
{
    CLEANUP(fd_close) int fd = open_in(directory, name, O_RDONLY);
    return fd_read_counter(fd, key);
}

void cgroup_measure(int home, uint64_t *cpu_us, uint64_t *memory_peak)
{
    const struct places places = recall(home);
    const bool unified = is_unified(&places);

    *cpu_us = unified ? read_counter(places.paths[CPU], "cpu.stat", "usage_usec ")
                      : read_counter(places.paths[CPU_ACCOUNTS], "cpuacct.usage", "") / 1000;
    *memory_peak = read_counter(places.paths[MEMORY],
                                unified ? "memory.peak" : "memory.max_usage_in_bytes", "");
}

static void kill_members(const struct places *places)
{
    CLEANUP(buffer_free) struct buffer members = BUFFER_UP_TO(64 * MIB);
    uint64_t pid;

    if (is_unified(places)) {
        store(places->paths[0], "cgroup.kill", "1");
        return;
    }
    /* Frozen, none can fork, nor end and leave its number to a stranger. */
    store(places->paths[FREEZER], "freezer.state", "FROZEN");
    load(places->paths[FREEZER], "cgroup.procs", &members);
    for (struct slice rest = buffer_slice(&members), line; slice_next(&rest, '\n', &line);)
        if (slice_to_number(line, 10, INT32_MAX, &pid) == 0 && pid > 1)
            kill((pid_t)pid, SIGKILL);
    store(places->paths[FREEZER], "freezer.state", "THAWED");
}

void cgroup_kill(int home)
{
    const struct places places = recall(home);

    kill_members(&places);
    if (is_unified(&places))
        store(places.paths[0], "cgroup.freeze", "0");
}

int cgroup_remove(int home)
{
    const struct places places = recall(home);
    unsigned tries = 0;

    for (size_t i = 0; i < CONTROLLER_COUNT && places.paths[i][0]; i++) {
        while (rmdir(places.paths[i]) < 0 && errno != ENOENT) {
            if (errno != EBUSY || ++tries == REMOVE_TRIES)
                return errno_code();
            kill_members(&places);
            usleep(REMOVE_PAUSE_US);
        }
    }
    return 0;
}
