/* Tells the CNI plugin which Kubernetes namespaces are governed: see lib/config/kubernetes.h. */
#pragma once

#include "lib/config/config.h"

/*
 * Makes the file in the state directory agree with the config. After a failure the file is empty,
 * so that the plugin refuses every pod rather than go by an old list.
 */
MUST_CHECK int namespaces_file_update(int state_directory, const struct config *config,
                                      struct error *error);
