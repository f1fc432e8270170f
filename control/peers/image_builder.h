/*
 * Runs a job of the image builder through the supervisor, one at a time, and reads the job's
 * output.
 */
#pragma once

#include "control/sandbox/sandbox.h"

struct image_job_result {
    const char *name;
    bool has_failed;
    const char *last_line; /* of the output; after a failure, the error message */
};

struct image_builder_client {
    struct sandbox_registry *registry;
    /* Called with each line of output, and with the list of waiters. */
    void (*on_output)(struct list *waiters, const char *line);

    char name[IMAGE_NAME_MAX]; /* of the running job's image; empty if no job is running */
    bool is_joinable;          /* the job is a plain build, which a second caller can share */
    struct watch output;
    struct buffer unread;
    char last_line[sizeof(((struct error *)NULL)->text)];
    struct list waiters; /* the result is a struct image_job_result */
};

static inline bool image_builder_is_busy(const struct image_builder_client *builder)
{
    return builder->name[0] != '\0';
}

/*
 * Starts a job (see microvm/image/main.c), or joins the same build if that is already running.
 * Borrows `job`, and `input`, which may be -1. Fails with -EINVAL for a bad name, and with -EDQUOT
 * while another job is running.
 */
MUST_CHECK int image_builder_start(struct image_builder_client *builder, const char *name,
                                   json_t *job, int input, struct error *error);

/* Call this when the supervisor reports the builder's exit status. */
void image_builder_on_exit(struct image_builder_client *builder, int status);
