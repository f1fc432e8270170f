#include "microvm/keeper/backends/qemu_confinement.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/confine.h"
#include "lib/confine/landlock.h"
#include "lib/files/path.h"
#include "microvm/keeper/backends/syscall_filter.h"

/* What QEMU gets of the host's files. A path that the host lacks is left out. */
static const struct {
    const char *path;
    enum landlock_access access;
} host_paths[] = {
    {"/usr", GRANT_EXECUTE},          {"/bin", GRANT_EXECUTE},
    {"/lib", GRANT_EXECUTE},          {"/lib64", GRANT_EXECUTE},
    {"/etc/ld.so.cache", GRANT_READ}, {"/sys/devices/system/cpu", GRANT_READ},
    {"/dev/null", GRANT_WRITE},       {"/dev/urandom", GRANT_READ},
    {"/dev/kvm", GRANT_WRITE},
};

/* Binds a path to the same place under the working directory. */
static int bind_here(const char *path)
{
    char parent_path[PATH_MAX];
    struct stat info;

    if (stat(path, &info) < 0)
        return 0;
    TEXT_FORMAT(parent_path, ".%.*s/", SLICE_ARGS(path_parent(slice_of(path))));

    CLEANUP(fd_close) int parent = directory_make(AT_FDCWD, parent_path, 0755);
    if (parent < 0 ||
        (S_ISDIR(info.st_mode) ? mkdir(path + 1, 0755) : mknod(path + 1, S_IFREG, 0)) < 0)
        return -1;
    return mount(path, path + 1, NULL, MS_BIND | MS_REC, NULL);
}

static int hide_host_settings(void)
{
    glob_t found = {0};
    int status = 0;

    glob(HOST_SETTINGS, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; status == 0 && i < found.gl_pathc; i++)
        status = mount("empty", found.gl_pathv[i], "tmpfs", MS_RDONLY, NULL);
    globfree(&found);
    return status;
}

/* The new root is a tmpfs, which is first mounted over `directory`. */
static int enter_new_root(const char *directory)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};

    umask(022);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("root", directory, "tmpfs", 0, "mode=755") < 0 || chdir(directory) < 0 ||
        mkdir("proc", 0755) < 0 ||
        mount("proc", "proc", "proc", MS_NOEXEC, "hidepid=invisible,subset=pid") < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(host_paths); i++)
        if (bind_here(host_paths[i].path) < 0)
            return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0 ||
        hide_host_settings() < 0)
        return -1;
    return mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof(read_only));
}

static int apply_landlock(struct error *error)
{
    struct landlock_grant grants[ARRAY_SIZE(host_paths) + 2] = {
        {FD_KERNEL, GRANT_READ}, {open("/proc/self", O_PATH | O_CLOEXEC), GRANT_READ}};
    size_t count = 2;

    for (size_t i = 0; i < ARRAY_SIZE(host_paths); i++) {
        grants[count] = (struct landlock_grant){open(host_paths[i].path, O_PATH | O_CLOEXEC),
                                                host_paths[i].access};
        count += grants[count].fd >= 0;
    }
    return landlock_allow_only(grants, count, error);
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

int qemu_confine(const void *context, struct error *error)
{
    const struct machine_config *machine = context;
    struct stat device;

    if (machine_enter_cgroups(machine, error) < 0)
        return -EIO;
    /* Transparent huge pages would inflate the emulator's own memory. */
    prctl(PR_SET_THP_DISABLE, machine->accel != ACCEL_KVM && machine->memory >= 0, 0, 0, 0);
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS) < 0 || enter_new_root(machine->home) < 0)
        return FAIL_ERRNO(error, "cannot give the VMM namespaces of its own");

    const bool joins_kvm_group =
        machine->accel == ACCEL_KVM && stat("/dev/kvm", &device) == 0 && device.st_gid != 0;
    if (confine_user(machine->uid, joins_kvm_group ? device.st_gid : machine->uid, error) < 0 ||
        apply_landlock(error) < 0 || syscall_filter_load(error) < 0)
        return -EIO;
    return machine->memory < 0 ? 0 : redirect_memory_open(error);
}
