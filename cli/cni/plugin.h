/*
 * The CNI plugin's commands. The container runtime passes the network config on stdin, and the
 * other arguments in environment variables.
 */
#pragma once

#include "cli/base/options.h"

/* CNI error codes. Those below 100 come from the CNI specification. */
enum cni_code {
    CNI_BAD_VERSION = 1,
    CNI_UNKNOWN_CONTAINER = 3,
    CNI_BAD_VARIABLE = 4,
    CNI_BAD_JSON = 6,
    CNI_BAD_CONFIG = 7,
    CNI_TRY_LATER = 11,
    CNI_UNAVAILABLE = 50,
    CNI_FAILED = 100,
};

struct cni_plugin {
    struct invocation invocation;
    json_t *config;
    const char *container, *interface, *netns;
    json_t *result;     /* printed on stdout, if not NULL */
    enum cni_code code; /* set when a failure needs a code that its errno does not imply */
};

typedef int cni_handler(struct cni_plugin *plugin, struct error *error);

cni_handler cni_add, cni_delete, cni_check, cni_collect, cni_report_status;
