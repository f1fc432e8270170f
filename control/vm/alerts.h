/* Alerts about a launched sandbox that stays near a limit, or that runs for too long. */
#pragma once

#include "control/vm/vm.h"

/* Call this with each of the keeper's load reports. */
void vm_alerts_check_load(struct vm *vm, const struct load_message *load);

/* Call this on each tick. The alert is raised at most once. */
void vm_alerts_check_age(struct vm *vm, uint64_t age_ms);
