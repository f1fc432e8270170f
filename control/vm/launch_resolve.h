/* Completes a request's plan from the gateway's state: its image, its snapshot and its volumes. */
#pragma once

#include "control/api/server/call.h"

#define NO_PROBLEM PROBLEM_COUNT

/*
 * Gives the spec its `launch` and its whole plan, and makes the volumes that are new. Returns
 * NO_PROBLEM, or what is wrong.
 */
enum api_problem launch_resolve(struct control *control, const json_t *request,
                                struct sandbox_spec *spec, struct error *error);

/* The image that a request needs by name, or NULL. */
const char *launch_image_name(const json_t *request);

/* A plan for booting a sandbox's disk again, with the image and the volumes that it had. */
MUST_CHECK int launch_recall_plan(struct control *control, const struct vm *vm, struct plan *plan,
                                  struct error *error);

/* Once nothing else can refuse the sandbox. It makes those that are new, or after a refusal none.
 */
enum api_problem launch_take_volumes(struct control *control, struct sandbox_spec *spec,
                                     struct error *error);
