/* Replaces a file atomically and durably, by writing a temporary file and renaming it. */
#pragma once

#include "lib/base/error.h"

/* Creates or truncates the temporary file. Returns a descriptor, which the caller closes. */
MUST_CHECK int log_temp_file_open(int directory, const char *temp_name);

/*
 * `status` is the result of writing the file. If it is 0, syncs the file and renames it to `name`.
 * If it is not, or if that fails, removes the temporary file and returns the failure.
 */
MUST_CHECK int log_temp_file_finish(int directory, int fd, const char *temp_name, const char *name,
                                    int status);
