/* The environment with which the supervisor starts workers, keepers and the secret holder. */
#pragma once

/* Returns PATH, and the variables for sanitizers and the tests' clock, in static storage. */
const char *const *child_environment(void);
