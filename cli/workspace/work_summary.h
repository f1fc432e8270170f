/* What follows a pull: its summary, advice on what is left, and the end of a `run`'s sandbox. */
#pragma once

#include <stdio.h>

#include "cli/workspace/work_pull.h"

/* Prints the summary, on stderr or as JSON. */
void work_print(const struct tracked_work *work, const struct pull_result *pulled, FILE *json_to);

/*
 * For the sandbox of a `run` whose command has ended. It is removed if nothing in it is wanted, and
 * otherwise stopped. `pulled` is NULL if nothing has come back. Says what to do next.
 */
void work_finish_run(struct tracked_work *work, const struct pull_result *pulled);

void work_print_advice(const struct tracked_work *work, const struct pull_result *pulled);
