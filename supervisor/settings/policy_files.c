#include "supervisor/settings/policy_files.h"

#include "lib/base/file.h"
#include "lib/policy/compile/named_policies.h"

enum {
    TICKS_PER_POLL = 2 /* while no change is pending */
};

int policy_files_read(struct policy_files *files, const struct config *config, struct error *error)
{
    CLEANUP(json_release) json_t *policies = NULL;

    /* Take the signature first, so that the next poll sees a change made during the read. */
    files->signature = named_policies_fingerprint(config, files->lockfiles);
    if (named_policies_read(config, &policies, error) < 0)
        return -EINVAL;
    json_release(&files->lockfiles);
    files->lockfiles = named_policies_lockfiles(policies);

    CLEANUP(free_pointer) char *text = json_dumps(policies, JSON_COMPACT);
    int sealed = text ? file_seal("library", slice_of(text)) : -ENOMEM;
    if (sealed < 0)
        return FAIL_CAUSE(error, sealed, "cannot pass the policies on");
    fd_close(&files->sealed);
    files->sealed = sealed;
    return 0;
}

bool policy_files_poll(struct policy_files *files, const struct config *config)
{
    if (++files->ticks % TICKS_PER_POLL != 0 && !files->new_signature)
        return false;

    const uint64_t signature = named_policies_fingerprint(config, files->lockfiles);
    const bool has_changed = signature != files->signature;
    const bool is_steady = signature == files->new_signature;
    files->new_signature = has_changed && !is_steady ? signature : 0;
    return has_changed && is_steady;
}
