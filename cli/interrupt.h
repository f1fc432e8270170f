/* Signals that would end the command, caught so that it can leave things in order first. */
#pragma once

#include <stdbool.h>

/* From now on they break any wait with EINTR. With `survives_hangup`, a closed terminal does not.
 */
void interrupt_catch(bool survives_hangup);
void interrupt_stop_catching(void);

bool interrupt_has_come(void);

/* Ends this process by the signal that came meanwhile, if one did. */
void interrupt_obey(void);
