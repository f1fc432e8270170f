/*
 * Builds the frames that configure a guest as its launch spec says. Each function appends frames to
 * `out`, for the caller to send to the agent.
 */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* The files that many sandboxes have in common: the CA's certificates and resolv.conf. */
MUST_CHECK int guest_config_add_files(const struct link_message *request,
                                      const struct config *config, struct buffer *out,
                                      struct error *error);

/* A copy of this release's agent, for the guests of guest/old_agent.h. */
MUST_CHECK int guest_config_add_agent(struct buffer *out, struct error *error);

/* The whole configuration of a rescue guest, under either isolation. */
void guest_config_add_rescue(const struct machine_config *machine, struct buffer *out);

void guest_config_add_clock(struct buffer *out);
void guest_config_add_limits(const struct runtime_limits *limits, struct buffer *out);

/*
 * What makes one VM differ from its clones: random seed, addresses, name, volumes and clock. The
 * VM's root must be mounted first.
 */
void guest_config_add_identity(const struct machine_config *machine, const struct config *config,
                               struct buffer *out);

/* The whole configuration of a sandbox with process isolation. */
MUST_CHECK int guest_config_add_process_sandbox(const struct machine_config *machine,
                                                const struct link_message *request,
                                                const struct config *config, struct buffer *out,
                                                struct error *error);
