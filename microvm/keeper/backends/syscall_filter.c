#include "microvm/keeper/backends/syscall_filter.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

/*
 * System calls that reach state outside every namespace, that create namespaces, or that have a
 * history of kernel exploits. They fail with ENOSYS.
 */
#define DENIED_CALLS                                                                               \
    "acct add_key bpf clone3 delete_module fanotify_init finit_module fsconfig fsmount fsopen "    \
    "fspick init_module io_uring_enter io_uring_register io_uring_setup ioperm iopl "              \
    "kexec_file_load kexec_load keyctl lookup_dcookie modify_ldt mount mount_setattr move_mount "  \
    "open_by_handle_at open_tree perf_event_open pivot_root quotactl quotactl_fd reboot "          \
    "request_key setns swapoff swapon syslog umount2 unshare userfaultfd"

static int deny_calls(scmp_filter_ctx filter)
{
    static const unsigned namespaces[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWNET,   CLONE_NEWPID,
                                          CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    char name[32];
    int status = 0;

    for (struct slice rest = SLICE(DENIED_CALLS), word;
         status == 0 && slice_next_word(&rest, &word);)
        if (TEXT_COPY(name, word) && seccomp_syscall_resolve_name(name) >= 0)
            status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS),
                                      seccomp_syscall_resolve_name(name), 0);
    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(namespaces); i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                  SCMP_A0_64(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
    return status;
}

/*
 * Allows only Unix, IP and netlink sockets. A vsock, for example, would bypass the network
 * namespace.
 */
static int deny_families(scmp_filter_ctx filter, int call)
{
    int status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), call, 1,
                                  SCMP_A0_64(SCMP_CMP_GT, AF_NETLINK, 0));

    for (unsigned family = AF_INET + 1; status == 0 && family < AF_NETLINK; family++)
        if (family != AF_INET6)
            status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), call, 1,
                                      SCMP_A0_64(SCMP_CMP_EQ, family, 0));
    return status;
}

static int add_rules(scmp_filter_ctx filter)
{
    int status = filter ? deny_calls(filter) : -ENOMEM;

    if (status == 0)
        status = deny_families(filter, SCMP_SYS(socket));
    return status < 0 ? status : deny_families(filter, SCMP_SYS(socketpair));
}

int syscall_filter_compile(struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    CLEANUP(fd_close) int file = memfd_create("filter", MFD_CLOEXEC);
    int status = file < 0 ? errno_code() : add_rules(filter);

    if (status == 0)
        status = seccomp_export_bpf(filter, file);
    seccomp_release(filter);
    lseek(file, 0, SEEK_SET);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot make the seccomp filter")
                      : fd_take(&file);
}

int syscall_filter_load(struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int status = add_rules(filter);

    if (status == 0)
        status = seccomp_load(filter);
    seccomp_release(filter);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot load the seccomp filter") : 0;
}
