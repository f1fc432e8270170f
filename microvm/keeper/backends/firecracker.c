/*
 * The Firecracker back end, which runs under Firecracker's jailer. Firecracker opens files and the
 * tap by name, so the files are linked into the jail and the process runs in the yard's network
 * namespace. The agent connects over a vsock.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/ipc/protocol/yard.h"
#include "lib/net/socket.h"
#include "microvm/keeper/backends/firecracker_api.h"
#include "microvm/keeper/backends/vmm.h"
#include "microvm/protocol/agent_environment.h"

#define JAILS "jail" /* in the sandbox's directory */
/* File names in the jail. Snapshots record the names of the drives and of the vsock. */
#define API_SOCKET "api.sock"
#define VSOCK "agent.sock"
#define SAVED_STATE "saved-state"
#define SAVED_MEMORY "saved-memory"
#define KERNEL_COMMAND_LINE                                                                        \
    "console=ttyS0 quiet panic=-1 reboot=k pci=off cryptomgr.notests -- " AGENT_UNDER_FIRECRACKER

enum {
    API_TRIES = 5000,
    API_PAUSE_US = 2000,
    GUEST_CID = 3,
    FD_YARD = 3, /* the network namespace, in the child */
};

/*
 * A tap can be open in only one process. Makes the tap persistent, closes it, and keeps the yard's
 * network namespace in `link` instead.
 */
static int firecracker_take_link(struct machine_config *machine, struct error *error)
{
    struct ifreq info = {0};
    const int yard = ioctl(machine->link, TUNGETDEVNETNS);

    if (yard < 0 || ioctl(machine->link, TUNGETIFF, &info) < 0 ||
        ioctl(machine->link, TUNSETOWNER, (unsigned long)machine->uid) < 0 ||
        ioctl(machine->link, TUNSETPERSIST, 1UL) < 0)
        return FAIL_ERRNO(error, "cannot hand the tap over");
    TEXT_COPY(machine->tap, SLICE_OF_FIELD(info.ifr_name));
    fd_close(&machine->link);
    machine->link = yard;
    return 0;
}

/*
 * Hard-links `file` into the jail. A memfd or a file on another file system is copied instead,
 * unless the guest must write to it.
 */
static int add_file(const struct machine_config *machine, int jail, const char *name, int file,
                    bool is_writable)
{
    char path[32];

    if (file < 0)
        return 0;
    TEXT_FORMAT(path, "/proc/self/fd/%d", file);
    if (linkat(AT_FDCWD, path, jail, name, AT_SYMLINK_FOLLOW) == 0)
        return is_writable ? fchown(file, machine->uid, (gid_t)-1) : 0;

    CLEANUP(fd_close)
    int copy = is_writable ? -1 : openat(jail, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return copy < 0 ? -1 : fd_copy(file, copy);
}

static int make_output(const struct machine_config *machine, int jail, const char *name)
{
    CLEANUP(fd_close) int file = openat(jail, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fchown(file, machine->uid, machine->uid) < 0 ? -1 : fd_take(&file);
}

static int populate_jail(const struct machine_config *machine, int jail,
                         struct running_machine *running, struct error *error)
{
    const bool boots = machine->state < 0;
    char name[32];
    bool is_ready =
        add_file(machine, jail, "kernel", boots ? machine->kernel : -1, false) == 0 &&
        add_file(machine, jail, "initramfs", boots ? machine->initramfs : -1, false) == 0 &&
        add_file(machine, jail, AGENT_IMAGE_SERIAL, machine->image, false) == 0 &&
        add_file(machine, jail, AGENT_DISK_SERIAL, machine->disk, true) == 0 &&
        add_file(machine, jail, "state", machine->state, false) == 0 &&
        add_file(machine, jail, "memory", boots ? -1 : machine->memory, false) == 0;

    for (unsigned i = 0; is_ready && i < machine->spec->volume_count; i++)
        is_ready = TEXT_FORMAT(name, AGENT_VOLUME_SERIAL "%u", i) &&
                   add_file(machine, jail, name, machine->volumes[i], true) == 0;
    TEXT_FORMAT(name, VSOCK "_%d", AGENT_VSOCK_PORT);
    if (!is_ready || (running->saved_state = make_output(machine, jail, SAVED_STATE)) < 0 ||
        (running->saved_memory = make_output(machine, jail, SAVED_MEMORY)) < 0 ||
        (running->listener = socket_listen_at(jail, name, SOCK_STREAM | SOCK_NONBLOCK, 0600)) < 0 ||
        fchownat(jail, name, machine->uid, machine->uid, AT_SYMLINK_NOFOLLOW) < 0)
        return FAIL_ERRNO(error, "cannot furnish Firecracker's jail");
    return 0;
}

/* Runs in the child. A guest with no link gets an empty network namespace. */
static int enter_yard(const void *context, struct error *error)
{
    const struct machine_config *machine = context;
    const int status = machine->link < 0 ? unshare(CLONE_NEWNET) : setns(FD_YARD, CLONE_NEWNET);

    return status < 0 || close(FD_YARD) < 0 ? FAIL_ERRNO(error, "cannot enter the yard")
                                            : machine_enter_cgroups(machine, error);
}

static int spawn(const struct machine_config *machine, const char *program,
                 struct running_machine *running, struct error *error)
{
    char jailer[PATH_MAX], user[16], base[PATH_MAX];
    int console[2];

    if (file_find_program("jailer", jailer, sizeof(jailer)) < 0)
        return FAIL(error, -ENOENT, "Firecracker's jailer is not on the PATH");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, console) < 0)
        return FAIL_ERRNO(error, "cannot make the VM's console");
    TEXT_FORMAT(user, "%u", machine->uid);
    TEXT_FORMAT(base, "%s/" JAILS, machine->home);

    const struct process_options launch = {
        .arguments = (const char *const[]){jailer, "--id", machine->id, "--exec-file", program,
                                           "--uid", user, "--gid", user, "--chroot-base-dir", base,
                                           "--", "--api-sock", API_SOCKET, NULL},
        .environment = (const char *const[]){NULL},
        .descriptors = (const int[]){-1, console[1], console[1], machine->link},
        .descriptor_count = FD_YARD + 1,
        .prepare = enter_yard,
        .context = machine,
    };
    running->pid = process_start(&launch, error);
    running->console = console[0];
    fd_close(&console[1]);
    return MIN(running->pid, 0);
}

static bool has_exited(const struct running_machine *running)
{
    return poll(&(struct pollfd){running->console, POLLRDHUP, 0}, 1, 0) > 0;
}

static int connect_to_api(int jail, struct running_machine *running, struct error *error)
{
    for (int tries = 0; (running->monitor = socket_connect_at(jail, API_SOCKET, SOCK_STREAM)) < 0;
         tries++) {
        if (tries == API_TRIES || has_exited(running))
            return FAIL(error, -EIO, "Firecracker did not start");
        usleep(API_PAUSE_US);
    }
    return 0;
}

static int add_drive(int api, const char *name, bool is_read_only, struct error *error)
{
    char path[32];

    TEXT_FORMAT(path, "/drives/%s", name);
    return firecracker_api_call(api, "PUT", path,
                                json_pack("{ss ss sb sb ss}", "drive_id", name, "path_on_host",
                                          name, "is_root_device", false, "is_read_only",
                                          is_read_only, "cache_type",
                                          is_read_only ? "Unsafe" : "Writeback"),
                                error);
}

/* The agent identifies the drives by the order in which they are added. */
static int configure_and_boot(const struct machine_config *machine, int api, struct error *error)
{
    const uint8_t mac[] = {YARD_GUEST_MAC(machine->address)};
    char text[32];

    if (firecracker_api_call(api, "PUT", "/machine-config",
                             json_pack("{si sI}", "vcpu_count", (int)machine_cpus(machine),
                                       "mem_size_mib", (json_int_t)(machine->spec->memory / MIB)),
                             error) < 0 ||
        firecracker_api_call(api, "PUT", "/boot-source",
                             json_pack("{ss ss ss}", "kernel_image_path", "kernel", "initrd_path",
                                       "initramfs", "boot_args", KERNEL_COMMAND_LINE),
                             error) < 0 ||
        add_drive(api, AGENT_IMAGE_SERIAL, true, error) < 0 ||
        add_drive(api, AGENT_DISK_SERIAL, false, error) < 0)
        return -EIO;
    for (unsigned i = 0; i < machine->spec->volume_count; i++)
        if (TEXT_FORMAT(text, AGENT_VOLUME_SERIAL "%u", i) &&
            add_drive(api, text, false, error) < 0)
            return -EIO;
    TEXT_FORMAT(text, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                mac[5]);
    if (machine->link >= 0 &&
        firecracker_api_call(api, "PUT", "/network-interfaces/yard",
                             json_pack("{ss ss ss}", "iface_id", "yard", "host_dev_name",
                                       machine->tap, "guest_mac", text),
                             error) < 0)
        return -EIO;
    if (firecracker_api_call(api, "PUT", "/vsock",
                             json_pack("{si ss}", "guest_cid", GUEST_CID, "uds_path", VSOCK),
                             error) < 0)
        return -EIO;
    return firecracker_api_call(api, "PUT", "/actions",
                                json_pack("{ss}", "action_type", "InstanceStart"), error);
}

static int load_snapshot(const struct machine_config *machine, int api, struct error *error)
{
    return firecracker_api_call(api, "PUT", "/snapshot/load",
                                json_pack("{ss s{ss ss} s[{ss ss}] sb}", "snapshot_path", "state",
                                          "mem_backend", "backend_type", "File", "backend_path",
                                          "memory", "network_overrides", "iface_id", "yard",
                                          "host_dev_name", machine->tap, "resume_vm", true),
                                error);
}

static int accept_agent(struct running_machine *running, struct error *error)
{
    struct pollfd waits[] = {{running->listener, POLLIN, 0}, {running->console, POLLRDHUP, 0}};

    poll(waits, ARRAY_SIZE(waits), VM_BOOT_WAIT_MS);
    running->agent = accept4(running->listener, NULL, NULL, SOCK_CLOEXEC);
    return running->agent < 0 ? FAIL(error, -EIO, "the guest's agent did not call") : 0;
}

static int firecracker_start(const struct machine_config *machine, struct running_machine *running,
                             struct error *error)
{
    char found[PATH_MAX], program[PATH_MAX], path[PATH_MAX];

    if (file_find_program(firecracker_vmm.program, found, sizeof(found)) < 0 ||
        !realpath(found, program))
        return FAIL(error, -ENOENT, "firecracker is not on the PATH");
    TEXT_FORMAT(path, JAILS "%s/%s/root", strrchr(program, '/'), machine->id);
    ignore_result(directory_remove(KEEPER_FD_HOME, JAILS));

    CLEANUP(fd_close) int jail = directory_make(KEEPER_FD_HOME, path, 0700);
    if (populate_jail(machine, jail, running, error) < 0 ||
        spawn(machine, program, running, error) < 0 || connect_to_api(jail, running, error) < 0 ||
        (machine->state < 0 ? configure_and_boot : load_snapshot)(machine, running->monitor,
                                                                  error) < 0)
        return -EIO;
    return accept_agent(running, error);
}

static int set_state(const struct running_machine *running, const char *state, struct error *error)
{
    return firecracker_api_call(running->monitor, "PATCH", "/vm", json_pack("{ss}", "state", state),
                                error);
}

/*
 * In Firecracker 1.16.0 and 1.16.1, the vsock stalls after a pause and a resume with no snapshot in
 * between. So a plain pause stops the process, and only a snapshot pauses through the API.
 */
static int firecracker_set_paused(struct running_machine *running, bool paused, struct error *error)
{
    if (!running->is_paused_for_snapshot)
        return kill(running->pid, paused ? SIGSTOP : SIGCONT) < 0
                   ? FAIL_ERRNO(error, "cannot signal Firecracker")
                   : 0;
    if (paused)
        return 0;
    running->is_paused_for_snapshot = false;
    return set_state(running, "Resumed", error) < 0 ? -EIO : accept_agent(running, error);
}

/* Saving resets the vsock, so the agent connects again after the VM resumes. */
static int firecracker_save(struct running_machine *running, int state, int memory,
                            struct error *error)
{
    if (firecracker_set_paused(running, false, error) < 0 ||
        set_state(running, "Paused", error) < 0)
        return -EIO;
    running->is_paused_for_snapshot = true;

    int status =
        firecracker_api_call(running->monitor, "PUT", "/snapshot/create",
                             json_pack("{ss ss ss}", "snapshot_type", "Full", "snapshot_path",
                                       SAVED_STATE, "mem_file_path", SAVED_MEMORY),
                             error);

    shutdown(running->agent, SHUT_RDWR);
    fd_close(&running->agent);
    if (status == 0 && ((status = fd_copy(running->saved_state, state)) < 0 ||
                        (status = fd_copy(running->saved_memory, memory)) < 0))
        error_format_cause(error, status, "cannot copy the snapshot");
    ignore_result(ftruncate(running->saved_memory, 0));
    return status;
}

const struct vmm firecracker_vmm = {
    .program = "firecracker",
    .prepare_network = firecracker_take_link,
    .start = firecracker_start,
    .set_paused = firecracker_set_paused,
    .save = firecracker_save,
};
