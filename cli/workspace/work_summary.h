/*
 * The steps after a pull: the summary, advice about what is left, and disposal of a `run` sandbox.
 */
#pragma once

#include <stdio.h>

#include "cli/workspace/work_pull.h"

/* Prints the summary on stderr, or with --json as JSON on `json_to`. */
void work_print(const struct tracked_work *work, const struct pull_result *pulled, FILE *json_to);

/*
 * Disposes of the sandbox of a finished `run`, and tells the user what to do next. The sandbox is
 * stopped if it still holds wanted files, and otherwise removed. `pulled` is NULL if nothing was
 * pulled.
 */
void work_finish_run(struct tracked_work *work, const struct pull_result *pulled);

/* Prints the commands that fetch what is left in the sandbox. `pulled` may be NULL. */
void work_print_advice(const struct tracked_work *work, const struct pull_result *pulled);
