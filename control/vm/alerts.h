/* The alerts about launched sandboxes: near a limit for long, or running for long. */
#pragma once

#include "control/vm/vm.h"

void alerts_note_load(struct sandbox *sandbox, const struct load_message *load);

/* Call it with each tick. */
void alerts_check_age(struct sandbox *sandbox, uint64_t now_us);
/* The gateway's own. Call it with each tick. */
void alerts_check_disk(struct control *control);
