/*
 * Looks up users and groups. A static program has no NSS, so this reads /etc/passwd and /etc/group.
 */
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

/* `wanted` is USER[:GROUP], each a name or a number. An empty USER means the default account. */
MUST_CHECK int account_find(struct slice wanted, struct guest_account *account,
                            struct error *error);
/* The account `user`, or root if the image has no such account. */
struct guest_account account_find_default(void);

/* Changes this process's user permanently, and enters the user's home directory. */
MUST_CHECK int account_switch_user(const struct guest_account *account, struct error *error);
