#include "microvm/agent/system/account.h"

#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define DEFAULT_USER "user"
#define TABLE_SIZE_MAX (16 * MIB)

/* A line of /etc/passwd or /etc/group. */
struct account_row {
    struct slice fields[7];
    uint64_t id;
};

static bool next_row(struct slice *rest, struct account_row *row)
{
    for (struct slice line; slice_next(rest, '\n', &line);) {
        *row = (struct account_row){0};
        for (size_t i = 0; i < ARRAY_SIZE(row->fields); i++)
            slice_next(&line, ':', &row->fields[i]);
        if (slice_to_number(row->fields[2], 10, INT32_MAX, &row->id) == 0)
            return true;
    }
    return false;
}

static bool is_named(const struct account_row *row, struct slice wanted)
{
    uint64_t number;
    return slice_to_number(wanted, 10, INT32_MAX, &number) == 0
               ? number == row->id
               : slice_equal(wanted, row->fields[0]);
}

static bool find_user(struct slice wanted, struct guest_account *account)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(TABLE_SIZE_MAX);
    struct account_row row;
    uint64_t id = 0;

    *account = (struct guest_account){.home = "/", .shell = "/bin/sh"};
    ignore_result(file_read(AT_FDCWD, "/etc/passwd", &text));
    for (struct slice rest = buffer_slice(&text); next_row(&rest, &row);) {
        if (!is_named(&row, wanted) || slice_to_number(row.fields[3], 10, INT32_MAX, &id) < 0)
            continue;
        account->uid = (uid_t)row.id;
        account->gid = (gid_t)id;
        TEXT_COPY(account->name, row.fields[0]);
        TEXT_COPY(account->home, row.fields[5]);
        TEXT_COPY(account->shell, row.fields[6]);
        return true;
    }
    if (!slice_is(wanted, "root") && slice_to_number(wanted, 10, INT32_MAX, &id) < 0)
        return false;
    account->uid = account->gid = (uid_t)id;
    TEXT_COPY(account->name, wanted);
    return true;
}

static bool find_groups(struct slice wanted, struct guest_account *account)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(TABLE_SIZE_MAX);
    uint64_t id = account->gid;
    bool found = wanted.size == 0 || slice_to_number(wanted, 10, INT32_MAX, &id) == 0;
    struct account_row row;

    ignore_result(file_read(AT_FDCWD, "/etc/group", &text));
    for (struct slice rest = buffer_slice(&text), member; next_row(&rest, &row);) {
        if (!found && (found = is_named(&row, wanted)))
            id = row.id;
        while (account->group_count + 1 < ACCOUNT_GROUPS_MAX &&
               slice_next(&row.fields[3], ',', &member))
            if (slice_is(member, account->name))
                account->groups[account->group_count++] = (gid_t)row.id;
    }
    account->groups[account->group_count++] = account->gid = (gid_t)id;
    return found;
}

struct guest_account account_find_default(void)
{
    struct guest_account account;

    if (!find_user(SLICE(DEFAULT_USER), &account))
        find_user(SLICE("root"), &account);
    return account;
}

int account_find(struct slice wanted, struct guest_account *account, struct error *error)
{
    struct slice group = {0};

    slice_cut(wanted, ':', &wanted, &group);
    if (wanted.size == 0)
        *account = account_find_default();
    else if (!find_user(wanted, account))
        return FAIL(error, -ENOENT, "the image has no user '%.*s'", SLICE_ARGS(wanted));
    return find_groups(group, account)
               ? 0
               : FAIL(error, -ENOENT, "the image has no group '%.*s'", SLICE_ARGS(group));
}

int account_switch_user(const struct guest_account *account, struct error *error)
{
    if (geteuid() != 0 && account->uid != geteuid())
        return FAIL(error, -EPERM, "with process isolation the only user is '" DEFAULT_USER "'");
    if (geteuid() == 0 && (setgroups(account->group_count, account->groups) < 0 ||
                           setgid(account->gid) < 0 || setuid(account->uid) < 0))
        return FAIL_ERRNO(error, "cannot become %s", account->name);
    if (chdir(account->home) < 0)
        ignore_result(chdir("/"));
    return 0;
}
