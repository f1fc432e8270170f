#include "microvm/agent/system/process_tree.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define COMMANDS_CGROUP CGROUP_MOUNT "/commands"
#define AGENT_RESERVE (16 * MIB)
#define MARK_BASE ((rlim_t)1 << 40)

enum {
    AGENT_NICENESS = -15,
    ENTER_TRIES = 3,
    STOP_ROUNDS_MAX = 100,
};

struct process_tree_path {
    char text[96];
};

static unsigned generation;

void process_trees_new_generation(void)
{
    generation++;
}

static struct process_tree_path path_of(uint32_t number, const char *file)
{
    struct process_tree_path path;

    TEXT_FORMAT(path.text, COMMANDS_CGROUP "/%u.%" PRIu32 "/%s", generation, number, file);
    return path;
}

static int write_setting(const char *path, const char *text, struct error *error)
{
    const int status = file_write(AT_FDCWD, path, slice_of(text), 0);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", path) : 0;
}

static int write_number(const char *path, uint64_t number, struct error *error)
{
    char text[24];

    TEXT_FORMAT(text, "%" PRIu64, number);
    return write_setting(path, text, error);
}

static uint64_t read_counter(const char *path, const char *key)
{
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd_read_counter(fd, key);
}

/* Raises the agent's priority, so that it is scheduled however many processes a command starts. */
int process_trees_prepare(struct error *error)
{
    const uint64_t available = read_counter("/proc/meminfo", "MemAvailable:") * KIB;

    setpriority(PRIO_PROCESS, 0, AGENT_NICENESS);
    mkdir(COMMANDS_CGROUP, 0755);
    if (write_setting(CGROUP_MOUNT "/cgroup.subtree_control", "+cpu +memory +pids", error) < 0 ||
        write_setting(COMMANDS_CGROUP "/cgroup.subtree_control", "+memory +pids", error) < 0 ||
        write_number(COMMANDS_CGROUP "/memory.max",
                     MAX(available, 2 * AGENT_RESERVE) - AGENT_RESERVE, error) < 0)
        return -EIO;
    return 0;
}

int process_trees_limit(uint32_t pids, struct error *error)
{
    return write_number(COMMANDS_CGROUP "/pids.max", pids, error);
}

int process_trees_freeze(bool frozen, struct error *error)
{
    return write_number(COMMANDS_CGROUP "/cgroup.freeze", frozen, error);
}

int process_tree_enter(bool has_cgroups, uint32_t number, struct error *error)
{
    const struct rlimit mark = {MARK_BASE + number, MARK_BASE + number};

    if (!has_cgroups)
        return setrlimit(RLIMIT_LOCKS, &mark) < 0 ? FAIL_ERRNO(error, "cannot mark the command")
                                                  : 0;
    setpriority(PRIO_PROCESS, 0, 0);
    /* Retry, because the agent may remove the cgroup while it is still empty. */
    for (int tries = 0; tries < ENTER_TRIES; tries++) {
        mkdir(path_of(number, "").text, 0755);
        if (write_setting(path_of(number, "cgroup.procs").text, "0", error) == 0)
            return 0;
    }
    return -EIO;
}

/*
 * Signals every process with the command's mark. Returns the sum of their pids, to detect changes.
 */
static uint64_t signal_marked(uint32_t number, int signal)
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, "/proc");
    CLEANUP(listing_free) struct directory_listing names = {0};
    uint64_t pid, sum = 0;
    struct rlimit mark;

    ignore_result(directory_list(directory, "", &names));
    for (size_t i = 0; i < names.count; i++)
        if (slice_to_number(slice_of(names.names[i]), 10, INT32_MAX, &pid) == 0 &&
            prlimit((pid_t)pid, RLIMIT_LOCKS, NULL, &mark) == 0 &&
            mark.rlim_max == MARK_BASE + number && kill((pid_t)pid, signal) == 0)
            sum += pid;
    return sum;
}

/*
 * Marked processes are stopped until no new ones appear. Otherwise they could fork as fast as they
 * are killed.
 */
void process_tree_kill(bool has_cgroups, uint32_t number)
{
    if (has_cgroups) {
        write_setting(path_of(number, "cgroup.kill").text, "1", &(struct error){0});
        return;
    }
    for (uint64_t round = 0, before = 0, now;
         round < STOP_ROUNDS_MAX && (now = signal_marked(number, SIGSTOP)) != before; round++)
        before = now;
    signal_marked(number, SIGKILL);
}

enum failure_hint process_tree_find_failure_hint(uint32_t number)
{
    if (read_counter(path_of(number, "memory.events").text, "oom_kill ") > 0)
        return FAILURE_HINT_MEMORY;
    return read_counter(path_of(number, "pids.events").text, "max ") > 0 ? FAILURE_HINT_PROCESSES
                                                                         : FAILURE_HINT_NONE;
}

unsigned process_trees_measure_memory(void)
{
    const uint64_t used = read_counter(COMMANDS_CGROUP "/memory.stat", "anon ") +
                          read_counter(COMMANDS_CGROUP "/memory.stat", "shmem ");
    return (unsigned)MIN(100 * used / MAX(read_counter(COMMANDS_CGROUP "/memory.max", ""), 1U),
                         100U);
}

void process_trees_remove_empty(void)
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, COMMANDS_CGROUP);
    CLEANUP(listing_free) struct directory_listing names = {0};

    ignore_result(directory_list(directory, "", &names));
    for (size_t i = 0; i < names.count; i++)
        if (ascii_is_digit(names.names[i][0]))
            unlinkat(directory, names.names[i], AT_REMOVEDIR);
}
