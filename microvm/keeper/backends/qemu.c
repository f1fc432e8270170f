#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/confine.h"
#include "lib/confine/landlock.h"
#include "lib/confine/process.h"
#include "lib/ipc/protocol/yard.h"
#include "microvm/keeper/backends/qmp.h"
#include "microvm/keeper/backends/vmm.h"
#include "microvm/protocol/agent_environment.h"

/*
 * The QEMU back end.
 *
 * The emulated CPU is x86-64-v2, which Python wheels assume. Wider vector instructions cost more to
 * emulate than they gain.
 */
#define EMULATED_CPU "Nehalem-v1"

/* QEMU's descriptors. Its command line refers to them by number. */
enum {
    FD_MEMORY = 0,
    FD_KERNEL = 3,
    FD_INITRAMFS,
    FD_IMAGE,
    FD_DISK,
    FD_AGENT,
    FD_CONSOLE,
    FD_TAP,
    FD_MONITOR,
    FD_VOLUMES,
    FD_END = FD_VOLUMES + VOLUMES_MAX,
};

enum {
    ARGUMENTS_MAX = 128
};

#ifdef __x86_64__
static uint64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/*
 * Reads the TSC and the clock together. Keeps the tightest of several tries, in case this thread is
 * preempted between the readings.
 */
static void read_both_clocks(uint64_t *ticks, uint64_t *time_ns)
{
    uint64_t narrowest = UINT64_MAX;

    for (int tries = 0; tries < 8; tries++) {
        uint64_t before = __builtin_ia32_rdtsc(), now_ns = nanoseconds();
        uint64_t width = __builtin_ia32_rdtsc() - before;
        if (width < narrowest) {
            narrowest = width;
            *ticks = before + width / 2;
            *time_ns = now_ns;
        }
    }
}

/* An emulated guest sees the host's TSC, and often hangs if it has to calibrate the TSC itself. */
static uint64_t measure_tsc_khz(void)
{
    uint64_t ticks[2] = {0}, time_ns[2] = {0};

    read_both_clocks(&ticks[0], &time_ns[0]);
    usleep(10000);
    read_both_clocks(&ticks[1], &time_ns[1]);
    return (ticks[1] - ticks[0]) * 1000000 / MAX(time_ns[1] - time_ns[0], 1U);
}
#else
static uint64_t measure_tsc_khz(void)
{
    return 1000000; /* on other hosts QEMU counts nanoseconds */
}
#endif

static void add_drive(struct buffer *out, int fd, const char *serial, const char *options)
{
    buffer_format(
        out,
        "-add-fd\nfd=%d,set=%d\n-blockdev\ndriver=file,node-name=%s,filename=/dev/fdset/%d,"
        "locking=off,%s\n-device\nvirtio-blk-device,drive=%s,serial=%s,werror=report\n",
        fd, fd, serial, fd, options, serial, serial);
}

static void add_memory(const struct machine_config *machine, struct buffer *out)
{
    const uint64_t size = machine->spec->memory / MIB;

    buffer_format(out, "-m\n%" PRIu64 "M\n-object\nmemory-backend-%s,id=ram,size=%" PRIu64 "M",
                  size, machine->memory < 0 ? "ram" : "file", size);
    if (machine->memory >= 0)
        buffer_format(out, ",mem-path=/proc/self/fd/%d,share=%s", FD_MEMORY,
                      machine->fills_memory ? "on" : "off");
    buffer_add_text(out, "\n");
}

/*
 * A snapshot needs no kernel file, but QEMU must have the same option ROM that loaded the kernel.
 */
static void add_boot_source(const struct machine_config *machine, struct buffer *out)
{
    if (machine->state >= 0) {
        buffer_add_text(out, "-incoming\ndefer\n-option-rom\npvh.bin\n");
        return;
    }
    buffer_format(out, "-kernel\n/proc/self/fd/%d\n-initrd\n/proc/self/fd/%d\n", FD_KERNEL,
                  FD_INITRAMFS);
    buffer_add_text(
        out, "-append\nconsole=ttyS0 quiet panic=-1 reboot=t no_timer_check cryptomgr.notests");
    /* With address randomisation, QEMU would translate each program again on every run. */
    if (machine->accel != ACCEL_KVM)
        buffer_format(out, " norandmaps tsc_early_khz=%" PRIu64 " tsc=reliable", measure_tsc_khz());
    buffer_add_text(out, "\n");
}

/*
 * Writes one argument per line. A snapshot loads only with the same devices, so this list is a
 * stored format.
 */
static void write_arguments(const struct machine_config *machine, struct buffer *out)
{
    const uint8_t mac[] = {YARD_GUEST_MAC(machine->address)};
    bool kvm = machine->accel == ACCEL_KVM;
    char serial[16];

    buffer_add_text(out,
                    "-nodefaults\n-no-user-config\n-no-reboot\n-display\nnone\n"
                    "-machine\nmicrovm,acpi=on,memory-backend=ram\n-sandbox\n"
                    "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny\n");
    buffer_format(out, "-accel\n%s\n-cpu\n%s\n-smp\n%u\n", kvm ? "kvm" : "tcg,tb-size=256",
                  kvm ? "host" : EMULATED_CPU, machine_cpus(machine));
    add_memory(machine, out);
    add_boot_source(machine, out);
    buffer_format(out, "-chardev\nsocket,id=console,fd=%d\n-serial\nchardev:console\n", FD_CONSOLE);
    buffer_format(out, "-chardev\nsocket,id=monitor,fd=%d\n-mon\nmonitor,mode=control\n",
                  FD_MONITOR);
    buffer_format(out,
                  "-chardev\nsocket,id=agent,fd=%d\n-device\nvirtio-serial-device,max_ports=2\n"
                  "-device\nvirtserialport,chardev=agent,name=" AGENT_PORT "\n",
                  FD_AGENT);
    add_drive(out, FD_IMAGE, AGENT_IMAGE_SERIAL, "read-only=on");
    if (machine->disk >= 0)
        add_drive(out, FD_DISK, AGENT_DISK_SERIAL, "discard=unmap");
    for (unsigned i = 0; i < machine->spec->volume_count; i++)
        if (TEXT_FORMAT(serial, AGENT_VOLUME_SERIAL "%u", i))
            add_drive(out, FD_VOLUMES + (int)i, serial, "discard=unmap");
    if (machine->link >= 0)
        buffer_format(out,
                      "-netdev\ntap,id=yard,fd=%d\n-device\n"
                      "virtio-net-device,netdev=yard,mac=%02x:%02x:%02x:%02x:%02x:%02x\n",
                      FD_TAP, mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]);
}

/*
 * QEMU opens its memory file read-write even when it maps the file privately, and a QEMU that could
 * write a snapshot could take over every other clone. That open() is QEMU's only one without
 * O_CLOEXEC. A seccomp filter skips it and returns 0, which is the descriptor that the keeper
 * passed.
 */
static int redirect_memory_open(struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int status = filter ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(FD_MEMORY), SCMP_SYS(openat), 1,
                                           SCMP_A2_32(SCMP_CMP_EQ, O_RDWR, 0))
                        : -ENOMEM;

    if (status == 0)
        status = seccomp_load(filter);
    seccomp_release(filter);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot give the VMM its memory") : 0;
}

/* Runs in the child, before the exec. With KVM, QEMU's group is the group of /dev/kvm. */
static int confine_vmm(const void *context, struct error *error)
{
    static const struct {
        const char *path;
        enum landlock_access kind;
    } paths[] = {
        {"/usr", GRANT_EXECUTE},
        {"/lib", GRANT_EXECUTE},
        {"/lib64", GRANT_EXECUTE},
        {"/etc/ld.so.cache", GRANT_READ},
        {"/sys/devices/system/cpu", GRANT_READ},
        {"/proc/self", GRANT_READ},
        {"/dev/null", GRANT_WRITE},
        {"/dev/urandom", GRANT_READ},
        {"/dev/kvm", GRANT_WRITE},
    };
    const struct machine_config *machine = context;
    struct landlock_grant grants[ARRAY_SIZE(paths) + 1] = {{FD_KERNEL, GRANT_READ}};
    struct stat device;
    size_t count = 1;

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        grants[count] =
            (struct landlock_grant){open(paths[i].path, O_PATH | O_CLOEXEC), paths[i].kind};
        count += grants[count].fd >= 0;
    }
    if (machine_enter_cgroups(machine, error) < 0)
        return -EIO;
    /* Transparent huge pages would inflate the emulator's own memory. */
    prctl(PR_SET_THP_DISABLE, machine->accel != ACCEL_KVM && machine->memory >= 0, 0, 0, 0);
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC) < 0)
        return FAIL_ERRNO(error, "cannot take the network from the VMM");

    bool joins_kvm_group =
        machine->accel == ACCEL_KVM && stat("/dev/kvm", &device) == 0 && device.st_gid != 0;
    int status = confine_user(machine->uid, joins_kvm_group ? device.st_gid : machine->uid, error);
    if (status == 0)
        status = landlock_allow_only(grants, count, error);
    return status < 0 || machine->memory < 0 ? status : redirect_memory_open(error);
}

static int spawn(const struct machine_config *machine, struct running_machine *running,
                 struct error *error)
{
    char path[PATH_MAX], storage[4 * KIB];
    const char *arguments[ARGUMENTS_MAX] = {path};
    struct buffer lines = BUFFER_IN(storage);
    int agent[2], console[2], monitor[2];

    if (file_find_program(qemu_vmm.program, path, sizeof(path)) < 0)
        return FAIL(error, -ENOENT, "QEMU is missing; run: apt-get install qemu-system-x86");
    write_arguments(machine, &lines);
    INVARIANT(buffer_text(&lines));

    char *rest = storage;
    for (size_t count = 1; *rest; count++) {
        INVARIANT(count + 1 < ARGUMENTS_MAX);
        arguments[count] = strsep(&rest, "\n");
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, agent) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, console) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, monitor) < 0)
        return FAIL_ERRNO(error, "cannot make the VM's channels");

    const struct process_options launch = {
        .arguments = arguments,
        .environment = (const char *const[]){NULL},
        .descriptors =
            (const int[FD_END]){machine->memory, -1, console[1], machine->kernel,
                                machine->initramfs, machine->image, machine->disk, agent[1],
                                console[1], machine->link, monitor[1], machine->volumes[0],
                                machine->volumes[1], machine->volumes[2], machine->volumes[3]},
        .descriptor_count = FD_END,
        .dies_with_parent = true,
        .prepare = confine_vmm,
        .context = machine,
    };
    running->pid = process_start(&launch, error);
    running->agent = agent[0];
    running->console = console[0];
    running->monitor = monitor[0];
    running->fills_memory = machine->fills_memory;
    fd_close(&agent[1]);
    fd_close(&console[1]);
    fd_close(&monitor[1]);
    return MIN(running->pid, 0);
}

static int qemu_set_paused(struct running_machine *running, bool paused, struct error *error)
{
    return qmp_execute(running->monitor, paused ? "stop" : "cont", "", -1, error);
}

static int qemu_start(const struct machine_config *machine, struct running_machine *running,
                      struct error *error)
{
    if (spawn(machine, running, error) < 0 ||
        qmp_execute(running->monitor, "qmp_capabilities", "", -1, error) < 0)
        return -EIO;
    if (machine->state < 0)
        return 0;
    if (qmp_migrate(running->monitor, true, machine->state, !machine->fills_memory, error) < 0)
        return FAIL_CONTEXT(error, -EIO, "cannot load the snapshot");
    return machine->fills_memory ? 0 : qemu_set_paused(running, false, error);
}

static int qemu_save(struct running_machine *running, int state, int memory, struct error *error)
{
    (void)memory;
    return qmp_migrate(running->monitor, false, state, running->fills_memory, error);
}

const struct vmm qemu_vmm = {
    .program = "qemu-system-x86_64",
    .start = qemu_start,
    .set_paused = qemu_set_paused,
    .save = qemu_save,
};
