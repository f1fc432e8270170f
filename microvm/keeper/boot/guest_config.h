/* The frames that make a guest what its plan says. Each function adds to `out`. */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* The files that are the same for many sandboxes: the CA, and the resolver. */
MUST_CHECK int guest_config_add_files(const struct link_message *request,
                                      const struct config *config, struct buffer *out,
                                      struct error *error);

/* A copy of this release's agent, for a snapshot that holds an earlier one. */
#define AGENT_COPY_PATH "/run/postern-agent"
MUST_CHECK int guest_config_add_agent(struct buffer *out, struct error *error);

/* All that a rescue needs, under either isolation. */
void guest_config_add_rescue(const struct machine_config *machine, struct buffer *out);

void guest_config_add_clock(struct buffer *out);
void guest_config_add_limits(const struct terms *limits, struct buffer *out);

/* For a VM whose root is mounted. */
void guest_config_add_identity(const struct machine_config *machine, const struct config *config,
                               struct buffer *out);

/* For process isolation. */
MUST_CHECK int guest_config_add_process_sandbox(const struct machine_config *machine,
                                                const struct link_message *request,
                                                const struct config *config, struct buffer *out,
                                                struct error *error);
