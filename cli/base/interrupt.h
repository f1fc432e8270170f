/* Signals that would end the command, caught so that it can leave things in order first. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* From now on they break any wait with EINTR. With `survives_hangup`, a closed terminal does not.
 */
void interrupt_catch(bool survives_hangup);
void interrupt_stop_catching(void);

/* An interrupt that comes from now on also ends that process group. 0 is for none. */
void interrupt_set_child(pid_t group);

bool interrupt_received(void);

/* Ends this process by the signal that came meanwhile, if one did. */
void interrupt_reraise(void);
