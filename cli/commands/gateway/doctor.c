/* `postern doctor`: checks that this host has what Postern needs, and names each fix. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/config/host/load.h"
#include "lib/confine/cgroup.h"
#include "lib/confine/landlock.h"
#include "lib/confine/process.h"
#include "lib/formats/units.h"
#include "lib/ipc/protocol/keeper.h"
#include "lib/storage/space.h"

#define EMULATION_WARNING "emulation is slower and is no security boundary"

enum check_result {
    CHECK_OK,
    CHECK_WARNING,
    CHECK_MISSING,
};

struct doctor_run {
    const struct invocation *invocation;
    struct config config;
    json_t *findings;
    bool failed;
};

/* Records and prints the result of one check. `fix` is shown unless the result is CHECK_OK. */
PRINTF_LIKE(5, 6)
static void add_finding(struct doctor_run *doctor, const char *subject, enum check_result result,
                        const char *fix, const char *format, ...)
{
    static const char *const names[] = {"ok", "warning", "missing"};
    static const enum text_colour colours[] = {COLOUR_GOOD, COLOUR_WARNING, COLOUR_BAD};
    char raw[1024], detail[sizeof(raw)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_copy_printable(detail, sizeof(detail), slice_of(raw));
    fix = result == CHECK_OK ? NULL : fix;
    doctor->failed |= result == CHECK_MISSING;
    json_array_append_new(doctor->findings, json_pack("{ss ss ss ss*}", "check", subject, "status",
                                                      names[result], "detail", detail, "fix", fix));
    if (option_value(doctor->invocation, OPTION_JSON))
        return;
    print_text(stdout, colours[result], 9, names[result]);
    printf("%-20s%s\n", subject, detail);
    if (fix)
        printf("%-29sfix: %s\n", "", fix);
}

static enum check_result required(bool present)
{
    return present ? CHECK_OK : CHECK_MISSING;
}

static enum check_result recommended(bool present)
{
    return present ? CHECK_OK : CHECK_WARNING;
}

static void check_kernel(struct doctor_run *doctor)
{
    struct utsname kernel = {0};

    uname(&kernel);
    add_finding(doctor, "kernel", required(strverscmp(kernel.release, "5.16") >= 0),
                "use Linux 5.16 or later", "%s on %s", kernel.release, kernel.machine);
    add_finding(doctor, "root", recommended(geteuid() == 0), "sudo postern doctor", "%s",
                geteuid() == 0 ? "yes" : "no, so the yard is not tried; the gateway needs root");
    add_finding(doctor, "landlock", recommended(landlock_version() > 0),
                "add landlock to the kernel's lsm= parameter", "%s",
                landlock_version() > 0 ? "confines the workers and the VMM"
                                       : "off, so the VMM can read files that are open to all");
}

/* Runs a program, and keeps what it prints or else why it did not start. Returns its success. */
static bool run_trial(const char *const *arguments, struct buffer *output)
{
    struct error error;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;

    const struct process_options launch = {
        .arguments = arguments,
        .descriptors = (const int[]){-1, ends[1], ends[1]},
        .descriptor_count = 3,
    };
    const pid_t pid = process_start(&launch, &error);
    fd_close(&ends[1]);
    ignore_result(fd_read_all(ends[0], output));
    fd_close(&ends[0]);
    buffer_add_text(output, pid < 0 ? error.text : "");
    return pid > 0 && process_wait(pid) == 0;
}

/* Runs the supervisor's self-test, which builds a real yard in temporary namespaces. */
static void check_yard(struct doctor_run *doctor)
{
    CLEANUP(buffer_free) struct buffer output = BUFFER_UP_TO(4 * KIB);
    const char *config = doctor->invocation->config;
    char path[PATH_MAX];
    struct error error;

    if (process_find_own_program("postern-supervisor", path, sizeof(path), &error) < 0) {
        add_finding(doctor, "programs", CHECK_MISSING, "install Postern again", "%s", error.text);
        return;
    }
    if (geteuid() != 0)
        return;

    const bool works =
        run_trial((const char *const[]){path, "", config ? config : "", "rehearse", NULL}, &output);
    struct slice cause = slice_trim(buffer_slice(&output));
    slice_strip_prefix(&cause, "postern: ");
    add_finding(
        doctor, "yard", required(works),
        "modprobe -a bridge veth tun nf_tables nft_tproxy nft_reject_inet nft_log nfnetlink_log; "
        "in a container, run it privileged",
        "%.*s", SLICE_ARGS(works ? SLICE("a bridge, a tap and the firewall work") : cause));
}

static void check_programs(struct doctor_run *doctor)
{
    static const struct {
        const char *name, *fix;
    } programs[] = {
        {"qemu-system-x86_64", "apt-get install qemu-system-x86"},
        {"mke2fs", "apt-get install e2fsprogs"},
        {"mmdebstrap", "apt-get install mmdebstrap debian-archive-keyring"},
    };
    char path[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        bool found = file_find_program(programs[i].name, path, sizeof(path)) == 0;
        add_finding(doctor, programs[i].name, required(found), programs[i].fix, "%s",
                    found ? path : "not found; 'run' needs it, 'attach' does not");
    }
}

static void check_cgroups(struct doctor_run *doctor)
{
    const int version = cgroup_version(&(struct cgroup_host){"/proc/self", ""});

    add_finding(doctor, "cgroups", recommended(version > 0),
                "mount cgroups with the cpu, memory and pids controllers",
                version > 0
                    ? "version %d"
                    : "none; VMs get no hard cap on CPU, and --isolation process is refused",
                version);
}

/*
 * AppArmor's bwrap-userns-restrict denies every capability to what /usr/bin/bwrap starts, and the
 * agent needs some to change its user. A local rule cannot undo a denial.
 */
static void check_bubblewrap(struct doctor_run *doctor)
{
    CLEANUP(buffer_free) struct buffer profile = BUFFER_UP_TO(4 * KIB);
    char path[PATH_MAX];

    if (file_find_program("bwrap", path, sizeof(path)) < 0 ||
        access("/dev/loop-control", F_OK) < 0) {
        add_finding(doctor, "bubblewrap", CHECK_WARNING,
                    "apt-get install bubblewrap; modprobe loop",
                    "it or /dev/loop-control is missing; only --isolation process needs them");
        return;
    }
    run_trial(
        (const char *const[]){path, "--bind", "/", "/", "cat", "/proc/self/attr/current", NULL},
        &profile);

    const bool is_restricted = slice_contains(buffer_slice(&profile), "unpriv_bwrap (enforce)");
    add_finding(
        doctor, "bubblewrap", recommended(!is_restricted),
        "install -m 700 /usr/bin/bwrap /usr/local/sbin/, and again when it is updated", "%s",
        is_restricted ? "AppArmor's bwrap-userns-restrict stops --isolation process" : path);
}

static void check_firecracker(struct doctor_run *doctor)
{
    char path[PATH_MAX];

    if (file_find_program("jailer", path, sizeof(path)) < 0 ||
        file_find_program("firecracker", path, sizeof(path)) < 0)
        add_finding(doctor, "firecracker", CHECK_MISSING,
                    "put firecracker and jailer, 1.12 or later, on the PATH",
                    "it or its jailer was not found");
    else
        add_finding(
            doctor, "firecracker", CHECK_WARNING, "for a tested back end, set vm: {vmm: qemu}",
            "%s; this back end has met only Firecracker's API schema, not the program", path);
}

/* Without /dev/kvm, either the module or the CPU's support is missing. */
static void explain_missing_kvm(struct doctor_run *doctor, enum check_result result)
{
    CLEANUP(buffer_free) struct buffer cpus = BUFFER_UP_TO(16 * MIB);

    ignore_result(file_read(AT_FDCWD, "/proc/cpuinfo", &cpus));

    const bool has_vmx = slice_contains(buffer_slice(&cpus), " vmx ");
    if (has_vmx || slice_contains(buffer_slice(&cpus), " svm "))
        add_finding(doctor, "kvm", result,
                    has_vmx ? "modprobe kvm_intel; give a container /dev/kvm"
                            : "modprobe kvm_amd; give a container /dev/kvm",
                    "the CPU can virtualise, but there is no /dev/kvm; " EMULATION_WARNING);
    else
        add_finding(doctor, "kvm", result,
                    "turn virtualisation on in the firmware, or for a VM, nested virtualisation",
                    "the CPU offers no virtualisation; " EMULATION_WARNING);
}

/* QEMU runs as a user of its own, and joins the device's group unless that is root's. */
static bool vmm_can_open(const struct stat *device)
{
    return (device->st_mode & 0006) == 0006 ||
           (device->st_gid != 0 && (device->st_mode & 0060) == 0060);
}

static void check_kvm(struct doctor_run *doctor)
{
    const enum check_result failure =
        doctor->config.vm.accel == ACCEL_KVM ? CHECK_MISSING : CHECK_WARNING;
    CLEANUP(buffer_free) struct buffer trial = BUFFER_UP_TO(4 * KIB);
    char path[PATH_MAX];
    struct slice verdict;
    struct stat device;

    TEXT_FORMAT(path, "%s/images/" IMAGES_ACCEL, doctor->invocation->state_directory);
    if (doctor->config.vm.accel == ACCEL_EMULATED)
        add_finding(doctor, "kvm", CHECK_WARNING, "set vm: {accel: auto} in the config",
                    "the config asks for emulation, which is slower and is no security boundary");
    else if (stat("/dev/kvm", &device) < 0)
        explain_missing_kvm(doctor, failure);
    else if (doctor->config.vm.vmm == VMM_QEMU && !vmm_can_open(&device))
        add_finding(doctor, "kvm", failure, "chgrp kvm /dev/kvm; chmod 660 /dev/kvm",
                    "only root may open /dev/kvm, and VMs do not run as root; " EMULATION_WARNING);
    else if (doctor->config.vm.accel == ACCEL_KVM)
        add_finding(doctor, "kvm", CHECK_OK, NULL,
                    "the config requires it, and VMs may open /dev/kvm");
    else if (file_read(AT_FDCWD, path, &trial) == 0 &&
             slice_cut(buffer_slice(&trial), '\n', &verdict, NULL))
        add_finding(doctor, "kvm", recommended(slice_starts_with(verdict, "kvm")),
                    slice_contains(verdict, "hangs")
                        ? "use a host with working KVM: bare metal, or nested virtualisation"
                        : "mend that, and the next launch uses KVM",
                    "%.*s", SLICE_ARGS(verdict));
    else
        add_finding(doctor, "kvm", CHECK_WARNING, "postern run -- true",
                    "/dev/kvm is there, but no boot has shown yet that it works");
}

static void check_image(struct doctor_run *doctor)
{
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/images/" IMAGE_DEFAULT, doctor->invocation->state_directory);
    add_finding(doctor, "image", CHECK_OK, NULL, "%s",
                access(path, F_OK) == 0 ? path : "none yet; the first 'run' builds it");
    add_finding(doctor, "image mirror", CHECK_OK, NULL, "%s",
                doctor->config.image.mirror[0] ? doctor->config.image.mirror
                                               : "mmdebstrap's default");
}

/* Before the first start there is no state directory, so measure its nearest existing parent. */
static void check_disk(struct doctor_run *doctor)
{
    char path[PATH_MAX];
    const char *nearest = path;

    TEXT_COPY(path, slice_of(doctor->invocation->state_directory));
    for (size_t left = strlen(path); left > 0 && access(nearest, F_OK) < 0; left--)
        nearest = dirname(path);

    CLEANUP(fd_close) int directory = open(nearest, O_PATH | O_CLOEXEC);
    const struct disk_space space = space_measure(directory);
    add_finding(
        doctor, "disk", space.available == 0 ? CHECK_MISSING : recommended(!space_is_low(&space)),
        "free some: postern rm, volume rm, snapshot rm, cache prune --all, or audit.max_size",
        "%s of %s is available, beyond %s that are kept for the log",
        units_format_size(space.available).text, units_format_size(space.size).text,
        units_format_size(space.reserve).text);
}

static void check_upstreams(struct doctor_run *doctor)
{
    const struct config *config = &doctor->config;

    if (config->dns.upstreams.count == 0)
        add_finding(doctor, "resolver", CHECK_MISSING,
                    "add to the config: dns: {upstreams: [ADDRESS]}",
                    "neither the config nor /etc/resolv.conf names one");
    for (uint32_t i = 0; i < config->dns.upstreams.count; i++)
        add_finding(doctor, "resolver", CHECK_OK, NULL, "%s, port %u",
                    address_format(&config->dns.upstreams.servers[i].address).text,
                    config->dns.upstreams.servers[i].port);
    if (!registries_find(&config->registries, SLICE("apt")))
        add_finding(
            doctor, "registry", CHECK_WARNING,
            "add to the config: registries: {apt: {url: \"http://mirror.example/debian\"}}",
            "apt is in neither the config nor the host's sources; the guest image's is used");
    for (uint32_t i = 0; i < config->registries.count; i++) {
        const struct registry *registry = &config->registries.all[i];
        for (uint32_t root = 0; root < registry->root_count; root++)
            add_finding(doctor, "registry", CHECK_OK, NULL, "%s: %s, from %s", registry->name,
                        registry->roots[root].url, registry->found_in);
    }
}

static int complete_registries(struct doctor_run *doctor, struct error *error)
{
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/images", doctor->invocation->state_directory);

    CLEANUP(fd_close) int images = directory_open(AT_FDCWD, path);
    return config_complete_registries(images, &doctor->config, error);
}

int command_doctor(struct invocation *invocation, struct error *error)
{
    CLEANUP(free_pointer) struct doctor_run *doctor = calloc(1, sizeof(*doctor));
    CLEANUP(json_release) json_t *findings = json_array();
    const char *path = invocation->config ? invocation->config : CONFIG_DEFAULT_PATH;
    struct error config_error;

    if (!doctor)
        return FAIL_MEMORY(error);
    doctor->invocation = invocation;
    doctor->findings = findings;

    bool configured = config_load(invocation->config, &doctor->config, &config_error) == 0 &&
                      complete_registries(doctor, &config_error) == 0;
    const char *found = access(path, F_OK) == 0 ? path : "none, so the defaults hold";
    add_finding(doctor, "config", required(configured), "correct the file", "%s",
                configured ? found : config_error.text);
    check_kernel(doctor);
    check_programs(doctor);
    check_disk(doctor);
    if (configured) {
        check_yard(doctor);
        check_kvm(doctor);
        check_image(doctor);
        check_cgroups(doctor);
        check_bubblewrap(doctor);
        if (doctor->config.vm.vmm == VMM_FIRECRACKER)
            check_firecracker(doctor);
        check_upstreams(doctor);
    }
    if (option_value(invocation, OPTION_JSON))
        print_json(findings);
    return doctor->failed ? EXIT_DENIED : 0;
}
