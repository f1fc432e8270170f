#include "microvm/keeper/backends/vmm.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"

int machine_enter_cgroups(const struct machine_config *machine, struct error *error)
{
    CLEANUP(fd_close) int home = directory_open(AT_FDCWD, machine->home);
    return machine->has_cgroups ? cgroup_enter(home, error) : 0;
}

int machine_stop(const struct vmm *vmm, struct running_machine *running)
{
    int *const descriptors[] = {&running->agent,     &running->console,     &running->monitor,
                                &running->listener,  &running->saved_state, &running->saved_memory,
                                &running->init_pidfd};
    int status = 0;

    /*
     * The kill fails while the agent is still root. But then the agent has run no command yet, and
     * can be trusted to exit when its channel closes.
     */
    if (running->pid > 0 && vmm->runs_as_root) {
        syscall(SYS_pidfd_send_signal, running->init_pidfd, SIGKILL, NULL, 0);
        shutdown(running->agent, SHUT_RDWR);
        ignore_result(cgroup_freeze(&running->cgroup_files, false));
    }
    if (running->pid > 0 && (vmm->runs_as_root || kill(running->pid, SIGKILL) == 0))
        status = process_wait(running->pid);
    running->pid = 0;
    for (size_t i = 0; i < ARRAY_SIZE(descriptors); i++)
        fd_close(descriptors[i]);
    return status;
}

void machine_abort_start(const struct vmm *vmm, struct running_machine *running,
                         struct error *error)
{
    char output[16 * KIB], printable[400];
    const ssize_t size = recv(running->console, output, sizeof(output), MSG_DONTWAIT);
    struct slice last = slice_trim((struct slice){output, (size_t)MAX(size, 0)});
    const struct error cause = *error;

    slice_cut_last(last, '\n', NULL, &last);
    text_copy_printable(printable, sizeof(printable), last);
    error_format(error, "%s%s%s", cause.text, printable[0] ? "; it said: " : "", printable);
    machine_stop(vmm, running);
}
