/*
 * A sandbox's work as the commands see it: its workspace, and what is to be copied out. The gateway
 * keeps the sandbox while any of that has changed (see control/work.h). It also keeps `origin`,
 * from which any later command knows where the work is to go:
 *
 *     workspace      the folder's absolute path
 *     copy_out       an array of {guest, host}
 *     policy_files   see workspace/policy_files.h
 *
 * After a try, an entry of `copy_out` also has `becomes_local`, and as `copied` the fingerprint of
 * what was copied.
 */
#pragma once

#include "cli/base/options.h"
#include "lib/base/json.h"

struct tracked_work {
    struct invocation *invocation;
    json_t *sandbox;
    json_t *paths; /* from each in the guest to the fingerprint of what the host has of it */
    json_t *origin;
    bool is_gone; /* the gateway has no such sandbox */
};

/* For a sandbox that is new. It borrows that. */
struct tracked_work work_new(struct invocation *invocation, json_t *sandbox);
/* Asks the gateway. */
MUST_CHECK int work_open(struct tracked_work *work, struct invocation *invocation, const char *name,
                         struct error *error);
/* Asks again for the sandbox itself. */
MUST_CHECK int work_refresh(struct tracked_work *work, const char *name, struct error *error);
void work_release(struct tracked_work *work);

static inline const char *work_id(const struct tracked_work *work)
{
    return json_text(work->sandbox, "id");
}

static inline const char *work_name(const struct tracked_work *work)
{
    return json_text(work->sandbox, "name");
}

void work_set_fingerprint(struct tracked_work *work, const char *guest_path, uint64_t fingerprint);
/* Takes the guest's path as it is now for unchanged. */
MUST_CHECK int work_add_copy_out(struct tracked_work *work, const char *guest_path,
                                 const char *host_path, struct error *error);
void work_add_policy_files(struct tracked_work *work, const json_t *policy_files);

/* Gives the gateway `origin`, and with `paths` also those. */
MUST_CHECK int work_store(const struct tracked_work *work, bool with_paths, struct error *error);

/* Has the gateway keep it for vm.keep_stopped, although it has no work. */
MUST_CHECK int work_linger(const struct tracked_work *work, struct error *error);

/* Has the gateway look now. Returns 1 if there is work waiting. */
MUST_CHECK int work_is_waiting(struct invocation *invocation, const char *name,
                               struct error *error);

/* Asks the gateway again. */
bool work_is_gone(struct tracked_work *work);

/* Fails unless it has a workspace. */
MUST_CHECK int work_find_folder(const struct tracked_work *work, const char **folder,
                                struct error *error);
