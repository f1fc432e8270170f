/* The subcommands of postern-kubernetes. main.c lists the operands of each. */
#pragma once

#include "lib/base/error.h"

typedef int chart_command(char **operands, struct error *error);

chart_command run_node, run_probe, run_metrics, run_admission, run_trust, run_uninstall;
