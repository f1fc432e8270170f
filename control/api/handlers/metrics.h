/* /metrics, in Prometheus's text format. No label names a sandbox, a tenant or a host. */
#pragma once

#include "control/api/server/call.h"

call_step metrics_get;
