#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/space.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/config/config.h"
#include "lib/confine/cgroup.h"
#include "lib/confine/landlock.h"
#include "lib/ipc/keeper.h"

enum health {
    HEALTH_OK,
    HEALTH_WARNING,
    HEALTH_MISSING,
};

struct examination {
    const struct invocation *invocation;
    struct config config;
    json_t *findings;
    bool failed;
};

/* `fix` is shown unless all is well. */
PRINTF_LIKE(5, 6)
static void report(struct examination *exam, const char *subject, enum health health,
                   const char *fix, const char *format, ...)
{
    static const char *const names[] = {"ok", "warning", "missing"};
    static const enum tint tints[] = {TINT_GOOD, TINT_WARNING, TINT_BAD};
    char raw[1024], detail[sizeof(raw)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_copy_printable(detail, sizeof(detail), slice_of(raw));
    fix = health == HEALTH_OK ? NULL : fix;
    exam->failed |= health == HEALTH_MISSING;
    json_array_append_new(exam->findings, json_pack("{ss ss ss ss*}", "check", subject, "status",
                                                    names[health], "detail", detail, "fix", fix));
    if (option_value(exam->invocation, OPTION_JSON))
        return;
    print_text(stdout, tints[health], 9, names[health]);
    printf("%-20s%s\n", subject, detail);
    if (fix)
        printf("%-29sfix: %s\n", "", fix);
}

static enum health required(bool present)
{
    return present ? HEALTH_OK : HEALTH_MISSING;
}

static enum health advisable(bool present)
{
    return present ? HEALTH_OK : HEALTH_WARNING;
}

static void examine_kernel(struct examination *exam)
{
    struct utsname system = {0};

    uname(&system);
    report(exam, "kernel", required(strverscmp(system.release, "5.16") >= 0),
           "use Linux 5.16 or later", "%s on %s", system.release, system.machine);
    report(exam, "root", advisable(geteuid() == 0), "sudo postern doctor", "%s",
           geteuid() == 0 ? "yes" : "no, so the yard is not tried; the gateway needs root");
    report(exam, "landlock", advisable(landlock_version() > 0),
           "add landlock to the kernel's lsm= parameter", "%s",
           landlock_version() > 0 ? "confines the workers and the VMM"
                                  : "off, so the VMM can read files that are open to all");
}

/* The supervisor makes a real one, in namespaces that vanish with it. */
static void examine_yard(struct examination *exam)
{
    CLEANUP(buffer_free) struct buffer said = BUFFER_UP_TO(4 * KIB);
    const char *config = exam->invocation->config;
    char path[PATH_MAX];
    struct error error;
    int ends[2];

    if (process_find_sibling("postern-supervisor", path, sizeof(path), &error) < 0) {
        report(exam, "programs", HEALTH_MISSING, "install Postern again", "%s", error.text);
        return;
    }
    if (geteuid() != 0 || pipe2(ends, O_CLOEXEC) < 0)
        return;

    const struct launch launch = {
        .arguments = (const char *const[]){path, "", config ? config : "", "rehearse", NULL},
        .descriptors = (const int[]){-1, ends[1], ends[1]},
        .descriptor_count = 3,
    };
    pid_t pid = process_start(&launch, &error);
    fd_close(&ends[1]);
    ignore_result(fd_read_all(ends[0], &said));
    fd_close(&ends[0]);

    bool works = pid > 0 && process_wait(pid) == 0;
    struct slice cause = pid < 0 ? slice_of(error.text) : slice_trim(buffer_slice(&said));
    slice_strip_prefix(&cause, "postern: ");
    report(
        exam, "yard", required(works),
        "modprobe -a bridge veth tun nf_tables nft_tproxy nft_reject_inet nft_log nfnetlink_log; "
        "in a container, run it privileged",
        "%.*s", SLICE_ARGS(works ? SLICE("a bridge, a tap and the firewall work") : cause));
}

static void examine_programs(struct examination *exam)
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
        report(exam, programs[i].name, required(found), programs[i].fix, "%s",
               found ? path : "not found; 'run' needs it, 'attach' does not");
    }
}

static void examine_isolation(struct examination *exam)
{
    const int version = cgroup_version(&(struct cgroup_host){"/proc/self", ""});
    const bool wants_firecracker = exam->config.vm.vmm == VMM_FIRECRACKER;
    char path[PATH_MAX];

    report(exam, "cgroups", advisable(version > 0),
           "mount cgroups with the cpu, memory and pids controllers",
           version > 0 ? "version %d"
                       : "none; VMs get no hard cap on CPU, and --isolation process is refused",
           version);

    bool found = file_find_program("bwrap", path, sizeof(path)) == 0 &&
                 access("/dev/loop-control", F_OK) == 0;
    report(exam, "bubblewrap", advisable(found), "apt-get install bubblewrap; modprobe loop", "%s",
           found ? path
                 : "it or /dev/loop-control is missing; only --isolation process needs them");
    if (!wants_firecracker)
        return;
    found = file_find_program("jailer", path, sizeof(path)) == 0 &&
            file_find_program("firecracker", path, sizeof(path)) == 0;
    report(exam, "firecracker", required(found),
           "put firecracker and jailer, 1.12 or later, on the PATH", "%s",
           found ? path : "it or its jailer was not found");
}

static void examine_vms(struct examination *exam)
{
    static const char fix[] = "use a host with working KVM: bare metal, or nested virtualisation";
    CLEANUP(buffer_free) struct buffer verdict = BUFFER_UP_TO(KIB);
    char path[PATH_MAX];
    struct slice line;

    TEXT_FORMAT(path, "%s/images/" IMAGES_ACCEL, exam->invocation->state_directory);
    if (exam->config.vm.accel == ACCEL_EMULATED)
        report(exam, "kvm", HEALTH_WARNING, "set vm: {accel: auto} in the config",
               "the config asks for emulation, which is slower and is no security boundary");
    else if (access("/dev/kvm", F_OK) < 0)
        report(exam, "kvm", exam->config.vm.accel == ACCEL_KVM ? HEALTH_MISSING : HEALTH_WARNING,
               fix, "no /dev/kvm; emulation is slower and is no security boundary");
    else if (file_read(AT_FDCWD, path, &verdict) == 0 &&
             slice_cut(buffer_slice(&verdict), '\n', &line, NULL))
        report(exam, "kvm", advisable(slice_starts_with(line, "kvm")), fix, "%.*s",
               SLICE_ARGS(line));
    else
        report(exam, "kvm", HEALTH_WARNING, "postern run -- true",
               "/dev/kvm is there, but no boot has shown yet that it works");

    TEXT_FORMAT(path, "%s/images/" IMAGE_DEFAULT, exam->invocation->state_directory);
    report(exam, "image", HEALTH_OK, NULL, "%s",
           access(path, F_OK) == 0 ? path : "none yet; the first 'run' builds it");
    report(exam, "image mirror", HEALTH_OK, NULL, "%s",
           exam->config.image.mirror[0] ? exam->config.image.mirror : "mmdebstrap's default");
}

/* Before the first start, that of the nearest directory above the state's. */
static void examine_disk(struct examination *exam)
{
    char path[PATH_MAX];
    const char *nearest = path;

    TEXT_COPY(path, slice_of(exam->invocation->state_directory));
    for (size_t left = strlen(path); left > 0 && access(nearest, F_OK) < 0; left--)
        nearest = dirname(path);

    CLEANUP(fd_close) int directory = open(nearest, O_PATH | O_CLOEXEC);
    const struct disk_space space = space_measure(directory);
    report(exam, "disk", space.available == 0 ? HEALTH_MISSING : advisable(!space_is_low(&space)),
           "free some: postern rm, volume rm, snapshot rm, cache prune --all, or audit.max_size",
           "%s of %s is available, beyond %s that are kept for the log",
           units_format_size(space.available).text, units_format_size(space.size).text,
           units_format_size(space.reserve).text);
}

static void examine_upstreams(struct examination *exam)
{
    const struct config *config = &exam->config;

    if (config->dns.count == 0)
        report(exam, "resolver", HEALTH_MISSING, "add to the config: dns: {upstreams: [ADDRESS]}",
               "neither the config nor /etc/resolv.conf names one");
    for (uint32_t i = 0; i < config->dns.count; i++)
        report(exam, "resolver", HEALTH_OK, NULL, "%s, port %u",
               address_format(&config->dns.servers[i].address).text, config->dns.servers[i].port);
    if (!registries_find(&config->registries, SLICE("apt")))
        report(exam, "registry", HEALTH_WARNING,
               "add to the config: registries: {apt: {url: \"http://mirror.example/debian\"}}",
               "apt is in neither the config nor the host's sources; the guest image's is used");
    for (uint32_t i = 0; i < config->registries.count; i++) {
        const struct registry *registry = &config->registries.all[i];
        for (uint32_t root = 0; root < registry->root_count; root++)
            report(exam, "registry", HEALTH_OK, NULL, "%s: %s, from %s", registry->name,
                   registry->roots[root].url, registry->found_in);
    }
}

int command_doctor(struct invocation *invocation, struct error *error)
{
    CLEANUP(free_pointer) struct examination *exam = calloc(1, sizeof(*exam));
    CLEANUP(json_release) json_t *findings = json_array();
    const char *path = invocation->config ? invocation->config : CONFIG_DEFAULT_PATH;
    struct error fault;

    if (!exam)
        return FAIL_MEMORY(error);
    exam->invocation = invocation;
    exam->findings = findings;

    bool configured = config_load(invocation->config, &exam->config, &fault) == 0;
    report(exam, "config", required(configured), "correct the file", "%s",
           !configured               ? fault.text
           : access(path, F_OK) == 0 ? path
                                     : "none, so the defaults hold");
    examine_kernel(exam);
    examine_programs(exam);
    examine_disk(exam);
    if (configured) {
        examine_yard(exam);
        examine_vms(exam);
        examine_isolation(exam);
        examine_upstreams(exam);
    }
    if (option_value(invocation, OPTION_JSON))
        print_json(findings);
    return exam->failed ? EXIT_DENIED : 0;
}
