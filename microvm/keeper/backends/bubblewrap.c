/*
 * The back end for process isolation. bubblewrap runs as root, so it needs no user namespace, which
 * many hosts forbid. The agent starts with the few capabilities that setup needs, and drops them
 * before any command runs.
 */
#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/formats/json.h"
#include "microvm/keeper/backends/bubblewrap_mounts.h"
#include "microvm/keeper/backends/syscall_filter.h"
#include "microvm/protocol/agent_environment.h"

#define AGENT AGENT_PRIVATE_DIRECTORY "/agent"
/* The host's programs, and the parts of /etc that they need and that hold nothing private. */
#define HOST_PROGRAMS                                                                              \
    "{/usr,/bin,/sbin,/lib,/lib32,/lib64,/libx32,/etc/{alternatives,ld.so.cache,os-release,"       \
    "protocols,services,mime.types,fonts,terminfo,python3*,perl,java-*,ssl/openssl.cnf,"           \
    "chromium.d/{default-flags,dev-shm,extensions},firefox-esr}}"

enum {
    FD_FILTER = AGENT_FD_END,
    FD_INFO,
    FD_NAMESPACE,
    FD_IMAGE,
    FD_DISK,
    FD_VOLUMES,
    FD_END = FD_VOLUMES + VOLUMES_MAX,
    ARGUMENTS_MAX = 512,
    INFO_WAIT_S = 30,
};

static void add_arguments(struct buffer *out, const char *flag, const char *first,
                          const char *second)
{
    const char *const words[] = {flag, first, second};

    for (size_t i = 0; i < ARRAY_SIZE(words) && words[i]; i++)
        buffer_add(out, (struct slice){words[i], strlen(words[i]) + 1});
}

static void add_host_programs(struct buffer *out)
{
    glob_t found = {0};
    char target[PATH_MAX];

    /* Chromium's script lists it, and a directory that bubblewrap makes unasked cannot be read. */
    add_arguments(out, "--dir", "/etc/chromium.d", NULL);
    glob(HOST_PROGRAMS, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        const ssize_t size = readlink(path, target, sizeof(target) - 1);
        target[MAX(size, 0)] = '\0';
        add_arguments(out, size > 0 ? "--symlink" : "--ro-bind", size > 0 ? target : path, path);
    }
    globfree(&found);
    glob(HOST_SETTINGS, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        add_arguments(out, "--tmpfs", found.gl_pathv[i], NULL);
        add_arguments(out, "--remount-ro", found.gl_pathv[i], NULL);
    }
    globfree(&found);
}

static void add_isolation(const struct machine_config *machine, struct buffer *out)
{
    static const char *const capabilities[] = {"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_SETGID",
                                               "CAP_SETUID", "CAP_SETPCAP"};
    char text[64];

    add_arguments(out, "--unshare-pid", "--unshare-ipc", "--unshare-uts");
    add_arguments(out, "--unshare-cgroup", "--as-pid-1", "--new-session");
    add_arguments(out, "--hostname", machine->spec->limits.name, NULL);
    add_arguments(out, "--cap-drop", "ALL", NULL);
    for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++)
        add_arguments(out, "--cap-add", capabilities[i], NULL);
    TEXT_FORMAT(text, "%d", FD_FILTER);
    add_arguments(out, "--seccomp", text, NULL);
    TEXT_FORMAT(text, "%d", FD_INFO);
    add_arguments(out, "--info-fd", text, NULL);
}

/*
 * The guest may have left symbolic links on its disk, so bubblewrap creates nothing there. The
 * agent calls chroot() itself.
 */
static void add_rescued_root(const char *agent, struct buffer *out)
{
    add_arguments(out, "--cap-add", "CAP_SYS_CHROOT", NULL);
    add_arguments(out, "--bind", MOUNT_POINT_ROOT, AGENT_RESCUED_ROOT);
    add_arguments(out, "--ro-bind", agent, AGENT);
    add_arguments(out, "--", AGENT, AGENT_RESCUING);
}

static void add_root(const struct machine_config *machine, const char *agent, struct buffer *out)
{
    const struct keeper_launch_spec *spec = machine->spec;
    char text[64];

    add_arguments(out, "--bind", MOUNT_POINT_ROOT, "/");
    if (machine->image < 0)
        add_host_programs(out);
    add_arguments(out, "--proc", "/proc", NULL);
    add_arguments(out, "--dev", "/dev", NULL);
    add_arguments(out, "--chmod", "1777", "/dev/shm");
    add_arguments(out, "--ro-bind", agent, AGENT);
    for (unsigned i = 0; i < spec->volume_count; i++)
        if (TEXT_FORMAT(text, MOUNT_POINT_VOLUME "%u", i))
            add_arguments(out, "--bind", text, spec->volumes[i].path);
    for (unsigned i = 0; i < spec->mount_count; i++)
        if (TEXT_FORMAT(text, MOUNT_POINT_ROOT AGENT_PRIVATE_DIRECTORY "/%u", i))
            add_arguments(out, "--ro-bind", text, spec->mounts[i]);
    add_arguments(out, "--chdir", "/", NULL);
    add_arguments(out, "--", AGENT, AGENT_UNDER_BUBBLEWRAP);
}

/* Runs in the child, before the exec. */
static int prepare_child(const void *context, struct error *error)
{
    struct machine_config machine = *(const struct machine_config *)context;

    machine.image = machine.image < 0 ? -1 : FD_IMAGE;
    machine.disk = FD_DISK;
    for (int i = 0; i < VOLUMES_MAX; i++)
        machine.volumes[i] = FD_VOLUMES + i;
    if ((machine.link < 0 ? unshare(CLONE_NEWNET) : setns(FD_NAMESPACE, CLONE_NEWNET)) < 0)
        return FAIL_ERRNO(error, "cannot enter the sandbox's network");
    if (bubblewrap_mounts_prepare(&machine, error) < 0 ||
        machine_enter_cgroups(&machine, error) < 0)
        return -EIO;
    return close_range(FD_NAMESPACE, ~0U, 0) < 0 ? FAIL_ERRNO(error, "cannot close its files") : 0;
}

/*
 * Returns a pidfd for the sandbox's process 1. If bubblewrap has failed, this returns -1 and the
 * console has the cause.
 */
static int open_init_process(int info)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(4 * KIB);
    const struct timeval timeout = {.tv_sec = INFO_WAIT_S};

    setsockopt(info, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    ignore_result(fd_read_all(info, &text));

    CLEANUP(json_release) json_t *report = json_parse(buffer_slice(&text), NULL);
    return (int)syscall(SYS_pidfd_open, (pid_t)json_count(report, "child-pid"), 0);
}

static int bubblewrap_start(const struct machine_config *machine, struct running_machine *running,
                            struct error *error)
{
    CLEANUP(buffer_free) struct buffer words = BUFFER_UP_TO(MIB);
    CLEANUP(fd_close) int filter = syscall_filter_compile(error);
    char path[PATH_MAX], agent_path[PATH_MAX];
    const char *arguments[ARGUMENTS_MAX] = {path};
    int agent[2], console[2], info[2];

    if (filter < 0 ||
        process_find_own_program("postern-agent", agent_path, sizeof(agent_path), error) < 0)
        return -EIO;
    if (file_find_program(bubblewrap_vmm.program, path, sizeof(path)) < 0)
        return FAIL(error, -ENOENT, "bubblewrap is missing; run: apt-get install bubblewrap");
    add_isolation(machine, &words);
    if (machine->spec->is_rescue)
        add_rescued_root(agent_path, &words);
    else
        add_root(machine, agent_path, &words);

    struct slice rest = buffer_slice(&words), word;
    for (size_t count = 1; count + 1 < ARGUMENTS_MAX && slice_next(&rest, '\0', &word); count++)
        arguments[count] = word.data;
    INVARIANT(rest.size == 0 && !words.failed);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, agent) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, console) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, info) < 0)
        return FAIL_ERRNO(error, "cannot make the sandbox's channels");

    const struct process_options launch = {
        .arguments = arguments,
        .environment = (const char *const[]){NULL},
        .descriptors = (const int[FD_END]){-1, -1, console[1], agent[1], -1, -1, -1, -1, -1, -1,
                                           filter, info[1], machine->link, machine->image,
                                           machine->disk, machine->volumes[0], machine->volumes[1],
                                           machine->volumes[2], machine->volumes[3]},
        .descriptor_count = FD_END,
        .prepare = prepare_child,
        .context = machine,
    };
    running->pid = process_start(&launch, error);
    running->agent = agent[0];
    running->console = console[0];
    fd_close(&agent[1]);
    fd_close(&console[1]);
    fd_close(&info[1]);
    running->init_pidfd = open_init_process(info[0]);
    fd_close(&info[0]);
    return MIN(running->pid, 0);
}

static int bubblewrap_set_paused(struct running_machine *running, bool paused, struct error *error)
{
    const int status = cgroup_freeze(&running->cgroup_files, paused);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot use the cgroup's freezer") : 0;
}

const struct vmm bubblewrap_vmm = {
    .program = "bwrap",
    .runs_as_root = true,
    .start = bubblewrap_start,
    .set_paused = bubblewrap_set_paused,
};
