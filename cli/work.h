/*
 * A sandbox's work as the commands see it: its workspace, and what is to be copied out. The gateway
 * keeps the sandbox while any of that has changed (see control/work.h). It also keeps `origin`,
 * from which any later command knows where the work is to go:
 *
 *     workspace      the folder's absolute path
 *     copy_out       an array of {guest, host}; and after a try, `becomes_local` and `copied`,
 * which is the fingerprint of what was copied policy_files   see workspace/policy_files.h
 */
#pragma once

#include <stdio.h>

#include "cli/workspace/report.h"

enum {
    WORK_RESTART_WAIT_MS = 120000
};

struct work {
    struct invocation *invocation;
    json_t *sandbox;
    json_t *paths; /* from each in the guest to the fingerprint of what the host has of it */
    json_t *origin;
    bool is_gone; /* the gateway has no such sandbox */
};

/* For a sandbox that is new. It borrows that. */
struct work work_new(struct invocation *invocation, json_t *sandbox);
/* Asks the gateway. */
MUST_CHECK int work_open(struct work *work, struct invocation *invocation, const char *name,
                         struct error *error);
void work_release(struct work *work);

void work_set_fingerprint(struct work *work, const char *guest_path, uint64_t fingerprint);
/* Takes the guest's path as it is now for unchanged. */
MUST_CHECK int work_add_copy_out(struct work *work, const char *guest_path, const char *host_path,
                                 struct error *error);
void work_add_policy_files(struct work *work, const json_t *policy_files);

/* Gives the gateway `origin`, and with `paths` also those. */
MUST_CHECK int work_store(const struct work *work, bool with_paths, struct error *error);

/* Has the gateway look now. Returns 1 if there is work waiting. */
MUST_CHECK int work_check(struct invocation *invocation, const char *name, struct error *error);

/* Asks the gateway again. */
bool work_is_gone(struct work *work);

/* Fails unless it has a workspace. */
MUST_CHECK int work_find_folder(const struct work *work, const char **folder, struct error *error);

struct pulled {
    struct report report;
    bool leaves_work;   /* in the sandbox */
    bool leaves_extras; /* files that are not work, or that a mistyped --copy-out has missed */
    int copy_status;    /* of the last --copy-out that failed, with `copy_error` */
    struct error copy_error;
    bool has_workspace;
    char guest_path[PATH_MAX];
};

static inline void pulled_release(struct pulled *pulled)
{
    report_release(&pulled->report);
}

/* Brings all of it back. It waits out a gateway that restarts, and a guest that is stopping. */
MUST_CHECK int work_pull(struct work *work, bool checks_accepts, struct pulled *pulled,
                         struct error *error);

/* Prints the summary, on stderr or as JSON. */
void work_print(const struct work *work, const struct pulled *pulled, FILE *json_to);

/*
 * For the sandbox of a `run` whose command has ended. It is removed if nothing in it is wanted, and
 * otherwise stopped. `pulled` is NULL if nothing has come back. Says what to do next.
 */
void work_conclude(struct work *work, const struct pulled *pulled);

void work_advise_pull(const struct work *work, const struct pulled *pulled);
