/* Users and groups. Their files are read directly, since a static program has no name services. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/slice.h"

enum {
    ACCOUNT_GROUPS_MAX = 64
};

struct guest_account {
    uid_t uid;
    gid_t gid, groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
    char name[64], home[256], shell[256];
};

/*
 * USER[:GROUP], each a name or a number. With nothing it is `user`, or in an image without one
 * root.
 */
MUST_CHECK int account_find(struct slice wanted, struct guest_account *account,
                            struct error *error);
struct guest_account account_find_default(void);

/* For good, and in its home. */
MUST_CHECK int account_switch_user(const struct guest_account *account, struct error *error);
