/* Runs postern-image for control, one build at a time. */
#pragma once

#include "lib/ipc/channel.h"
#include "supervisor/settings/store.h"

/* The owner fills in the first group of members. */
struct image_builder_process {
    const struct state_directory *state;
    struct settings_store *settings;
    struct channel *control;

    pid_t pid; /* 0 while no build runs */
    struct image_message request;
};

/*
 * Handles MESSAGE_IMAGE_BUILD, and borrows its descriptors. control gets MESSAGE_IMAGE_BUILT when
 * the build ends, or at once if it cannot start.
 */
void image_builder_start(struct image_builder_process *builder, const struct message *message);
void image_builder_cancel(struct image_builder_process *builder);

/* Returns false if `pid` was not the builder. */
bool image_builder_handle_exit(struct image_builder_process *builder, pid_t pid, int wait_status);
