/* Catches SIGINT, SIGTERM and SIGHUP, so that a command can clean up before it exits. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * After this call, those signals make a blocking call fail with EINTR. With `survives_hangup`, the
 * command ignores a closed terminal (SIGHUP and SIGPIPE) and keeps running.
 */
void interrupt_catch(bool survives_hangup);
void interrupt_stop_catching(void);

/* Sets a process group that gets SIGTERM when an interrupt arrives. Pass 0 for none. */
void interrupt_set_child(pid_t group);

/* Whether a signal has been caught since the process started. */
bool interrupt_received(void);

/* If a signal was caught, raises it again with the default action, which ends this process. */
void interrupt_reraise(void);
