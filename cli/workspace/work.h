/*
 * A sandbox's "work" is its workspace and its --copy-out paths. The gateway keeps the sandbox while
 * any of those has changes that have not been pulled.
 *
 * The gateway also stores the object `origin`, which tells a later command where the work goes on
 * the host. `workspace` is the folder's absolute path, `copy_out` is an array of {guest, host}, and
 * `policy_files` is described in hold/policy_files.h.
 *
 * After a first attempt, an entry of `copy_out` also has `becomes_local` (see `replaces_local` in
 * copy_out.h). After a complete copy it has `copied`, the fingerprint of the copied files.
 */
#pragma once

#include "cli/base/options.h"
#include "lib/formats/json.h"

struct tracked_work {
    struct invocation *invocation;
    json_t *sandbox;
    json_t *paths; /* guest path -> fingerprint of the version that the host has */
    json_t *origin;
    bool is_gone; /* the gateway has no such sandbox */
};

/* Starts tracking a new sandbox. Takes its own reference to `sandbox`. */
struct tracked_work work_new(struct invocation *invocation, json_t *sandbox);
/* Fetches a sandbox and its work from the gateway. The caller releases `work`, even on failure. */
MUST_CHECK int work_open(struct tracked_work *work, struct invocation *invocation, const char *name,
                         struct error *error);
/* Fetches the sandbox again, and updates `sandbox` and `is_gone`. */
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
/* Adds a --copy-out path. The path's current contents in the guest count as unchanged. */
MUST_CHECK int work_add_copy_out(struct tracked_work *work, const char *guest_path,
                                 const char *host_path, struct error *error);
void work_add_policy_files(struct tracked_work *work, const json_t *policy_files);

/* Stores `origin` in the gateway, and also `paths` if `with_paths` is set. */
MUST_CHECK int work_store(const struct tracked_work *work, bool with_paths, struct error *error);

/* Asks the gateway to keep the sandbox for vm.keep_stopped, although no work is waiting. */
MUST_CHECK int work_linger(const struct tracked_work *work, struct error *error);

/* Makes the gateway check the sandbox now. Returns 1 if work is waiting, and otherwise 0. */
MUST_CHECK int work_is_waiting(struct invocation *invocation, const char *name,
                               struct error *error);

/* Asks the gateway whether the sandbox has been removed. */
bool work_is_gone(struct tracked_work *work);

/* Gives the workspace's path on the host, borrowed from `work`. Fails if there is no workspace. */
MUST_CHECK int work_find_folder(const struct tracked_work *work, const char **folder,
                                struct error *error);
