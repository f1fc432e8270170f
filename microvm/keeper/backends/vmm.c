#include "microvm/keeper/backends/vmm.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/text.h"

int machine_enter_cgroups(const struct machine *machine, struct error *error)
{
    CLEANUP(fd_close) int home = directory_open(AT_FDCWD, machine->home);
    return machine->has_cgroups ? cgroup_enter(home, error) : 0;
}

int machine_stop(const struct vmm *vmm, struct running_machine *running)
{
    int *const descriptors[] = {
        &running->agent,       &running->console,      &running->monitor,      &running->listener,
        &running->saved_state, &running->saved_memory, &running->first_process};
    int status = 0;

    /* While that is root too, it has run no command, and can be trusted to end with its channel. */
    if (running->pid > 0 && vmm->is_root_outside) {
        syscall(SYS_pidfd_send_signal, running->first_process, SIGKILL, NULL, 0);
        shutdown(running->agent, SHUT_RDWR);
        ignore_result(cgroup_freeze(&running->gauges, false));
    }
    if (running->pid > 0 && (vmm->is_root_outside || kill(running->pid, SIGKILL) == 0))
        status = process_wait(running->pid);
    running->pid = 0;
    for (size_t i = 0; i < ARRAY_SIZE(descriptors); i++)
        fd_close(descriptors[i]);
    return status;
}

void machine_abandon(const struct vmm *vmm, struct running_machine *running, struct error *error)
{
    char said[16 * KIB], shown[400];
    const ssize_t size = recv(running->console, said, sizeof(said), MSG_DONTWAIT);
    struct slice last = slice_trim((struct slice){said, (size_t)MAX(size, 0)});
    const struct error cause = *error;

    slice_cut_last(last, '\n', NULL, &last);
    text_copy_printable(shown, sizeof(shown), last);
    error_format(error, "%s%s%s", cause.text, shown[0] ? "; it said: " : "", shown);
    machine_stop(vmm, running);
}
