/*
 * Whether KVM works. On some hosts /dev/kvm opens and guests never run, so only a boot can tell.
 * The answer is kept until the host itself boots again.
 */
#pragma once

#include "microvm/keeper/backends/vmm.h"

MUST_CHECK int kvm_probe_choose_accel(struct machine_config *machine, int image, enum accel *accel,
                                      struct error *error);
