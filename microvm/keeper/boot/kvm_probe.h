/*
 * Finds out whether KVM works. On some hosts /dev/kvm opens but guests never run, so the test is a
 * real boot. A success holds until the host reboots. A failure is tested again at the next launch,
 * unless trials keep hanging, which makes each launch wait.
 */
#pragma once

#include "microvm/keeper/backends/vmm.h"

MUST_CHECK int kvm_probe_choose_accel(struct machine_config *machine, int image,
                                      enum vm_accel *accel, struct error *error);
