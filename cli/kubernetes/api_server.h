/*
 * Calls to Kubernetes' API server, as the pod's service account. The chart gives the names of the
 * objects in POD_NAMESPACE, POD_NAME and DAEMON_SET.
 */
#pragma once

#include "lib/base/error.h"

/* Governed pods are scheduled only beside a gateway's pod in which this label is "true". */
#define READY_LABEL "postern/ready"

enum daemon_set_state {
    DAEMON_SET_PRESENT,
    DAEMON_SET_DELETING,
    DAEMON_SET_GONE,
};

MUST_CHECK int api_server_label_own_pod(bool is_ready, struct error *error);

/* Returns an `enum daemon_set_state`. */
MUST_CHECK int api_server_check_daemon_set(struct error *error);

/* The DaemonSet stays in the state DAEMON_SET_DELETING until its pods have exited. */
MUST_CHECK int api_server_delete_daemon_set(struct error *error);
