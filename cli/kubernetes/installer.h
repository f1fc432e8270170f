/*
 * Installs the CNI plugin on a node, and removes it.
 *
 * The file of the cluster's own plugin is never changed. Runtimes use the first file in their CNI
 * directory, so the installer keeps an extended copy under a name that sorts first. When the
 * cluster's plugin rewrites its file, there is therefore no moment at which pods start ungoverned.
 */
#pragma once

#include "lib/base/error.h"

struct cni_installer {
    const char *program_directory, *config_directory;
    const char *state_directory; /* the gateway's, which has the same path on the node */
    bool has_copied_program;
};

/* Call it repeatedly. Succeeds if new pods now pass through the plugin. */
MUST_CHECK int installer_update(struct cni_installer *installer, struct error *error);

/* Remove the config first. The runtime needs the program until it has noticed that change. */
MUST_CHECK int installer_remove_config(const struct cni_installer *installer, struct error *error);
MUST_CHECK int installer_remove_program(const struct cni_installer *installer, struct error *error);
