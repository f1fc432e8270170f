#include <inttypes.h>
#include <limits.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/ipc/protocol/yard.h"
#include "microvm/keeper/backends/qemu_confinement.h"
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

/*
 * Under KVM the guest gets no nested virtualisation, performance counters, PIT or PIC, which are
 * all code in the host's kernel. It does get an RTC, because Linux spends a second on a missing
 * one.
 */
#define KVM_CPU "host,vmx=off,svm=off,pmu=off"
#define KVM_DEVICES ",pit=off,pic=off,rtc=on"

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
    buffer_format(out,
                  "-append\nconsole=ttyS0 %s panic=-1 reboot=t no_timer_check cryptomgr.notests",
                  machine->is_verbose ? "earlyprintk=ttyS0 loglevel=6" : "quiet");
    /* With address randomisation, QEMU would translate each program again on every run. */
    if (machine->accel != ACCEL_KVM)
        buffer_format(out, " norandmaps tsc_early_khz=%" PRIu64 " tsc=reliable", measure_tsc_khz());
    buffer_add_text(out, "\n");
}

/*
 * The firmware is qboot. SeaBIOS, the default, has since 1.16.3 put its ACPI tables at the top of
 * memory, where QEMU then loads the initramfs over them.
 *
 * A snapshot of format 1 was taken with QEMU's own defaults, and loads only with those.
 */
static void add_machine(const struct machine_config *machine, struct buffer *out)
{
    const bool is_format_1 = machine->spec->snapshot[0] && machine->spec->snapshot_format == 1;
    const char *accel = "tcg,tb-size=256", *cpu = EMULATED_CPU, *devices = "";

    if (machine->accel == ACCEL_KVM) {
        accel = "kvm";
        cpu = is_format_1 ? "host" : KVM_CPU;
        devices = is_format_1 ? "" : KVM_DEVICES;
    }
    buffer_add_text(out, is_format_1 ? "" : "-bios\nqboot.rom\n");
    buffer_format(out, "-machine\nmicrovm,acpi=on,memory-backend=ram%s\n", devices);
    buffer_format(out, "-accel\n%s\n-cpu\n%s\n-smp\n%u\n", accel, cpu, machine_cpus(machine));
}

/*
 * Writes one argument per line. A snapshot loads only with the same devices, so this list is a
 * stored format.
 */
static void write_arguments(const struct machine_config *machine, struct buffer *out)
{
    const uint8_t mac[] = {YARD_GUEST_MAC(machine->address)};
    char serial[16];

    buffer_add_text(out,
                    "-nodefaults\n-no-user-config\n-no-reboot\n-display\nnone\n-sandbox\n"
                    "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny\n");
    add_machine(machine, out);
    add_memory(machine, out);
    add_boot_source(machine, out);
    buffer_format(out, "-chardev\nsocket,id=console,fd=%d\n-serial\nchardev:console\n", FD_CONSOLE);
    buffer_format(out, "-chardev\nsocket,id=monitor,fd=%d\n-qmp\nchardev:monitor\n", FD_MONITOR);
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
        .prepare = qemu_confine,
        .context = machine,
    };
    running->pid = process_start(&launch, error);
    running->agent = agent[0];
    running->console = console[0];
    running->monitor = monitor[0];
    running->fills_memory = machine->fills_memory;
    running->memory_size = machine->spec->memory;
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
    if (qmp_load(running->monitor, machine->state, !machine->fills_memory, error) < 0)
        return -EIO;
    return machine->fills_memory ? 0 : qemu_set_paused(running, false, error);
}

static int qemu_save(struct running_machine *running, int state, int memory, struct error *error)
{
    (void)memory;
    return qmp_save(running->monitor, state, running->fills_memory, 2 * running->memory_size,
                    error);
}

const struct vmm qemu_vmm = {
    .program = "qemu-system-x86_64",
    .start = qemu_start,
    .set_paused = qemu_set_paused,
    .save = qemu_save,
};
