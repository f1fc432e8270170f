/* The exit statuses of `postern`, besides 0 and EXIT_FAILURE. */
#pragma once

enum {
    EXIT_DENIED = 1, /* also when a check fails */
    EXIT_BAD_INPUT = 2,
    EXIT_TIMEOUT = 124,
    /* from `run` and `exec`, where lower statuses belong to the guest's command */
    EXIT_POSTERN_FAILED = 125,
};
