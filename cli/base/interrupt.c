#include "cli/base/interrupt.h"

#include <errno.h>
#include <signal.h>

#include "lib/base/macros.h"

static volatile sig_atomic_t interruption, child_group;

static void note_interruption(int number)
{
    const int saved_errno = errno;

    interruption = number;
    if (child_group > 0)
        kill(-child_group, SIGTERM);
    errno = saved_errno;
}

/* Used instead of SIG_IGN, because an ignored signal is not forwarded to a sandbox's command. */
static void do_nothing(int number)
{
    (void)number;
}

/* A signal that this process inherited as ignored, as under nohup, stays ignored. */
static void set_handler(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, present;

    if (sigaction(number, NULL, &present) == 0 && present.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

void interrupt_catch(bool survives_hangup)
{
    set_handler(SIGINT, note_interruption, 0);
    set_handler(SIGTERM, note_interruption, 0);
    if (survives_hangup) {
        set_handler(SIGHUP, do_nothing, SA_RESTART);
        signal(SIGPIPE, SIG_IGN);
    } else {
        set_handler(SIGHUP, note_interruption, 0);
    }
}

void interrupt_stop_catching(void)
{
    set_handler(SIGINT, SIG_DFL, 0);
    set_handler(SIGTERM, SIG_DFL, 0);
    set_handler(SIGHUP, SIG_DFL, 0);
}

void interrupt_set_child(pid_t group)
{
    child_group = group;
}

bool interrupt_received(void)
{
    return interruption != 0;
}

void interrupt_reraise(void)
{
    if (!interruption)
        return;
    signal(interruption, SIG_DFL);
    raise(interruption);
}
