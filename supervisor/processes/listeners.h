/* The sockets that the config's `listen` asks for. They stay open while their workers restart. */
#pragma once

#include "supervisor/supervisor.h"

MUST_CHECK int doors_open(struct supervisor *supervisor, struct error *error);
