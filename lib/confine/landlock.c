#include "lib/confine/landlock.h"

#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/file.h"

/* LANDLOCK_ACCESS_FS_TRUNCATE, which older kernel headers lack. */
#define ACCESS_TRUNCATE (1ULL << 14)

#define ACCESS_VERSION_1 ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_OF_FILES                                                                            \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |   \
     ACCESS_TRUNCATE)

static const uint64_t access_of_kind[] = {
    [GRANT_READ] = ACCESS_READ,
    [GRANT_EXECUTE] = ACCESS_READ | LANDLOCK_ACCESS_FS_EXECUTE,
    [GRANT_WRITE] = ACCESS_READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |
                    LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                    LANDLOCK_ACCESS_FS_REMOVE_DIR | ACCESS_TRUNCATE,
};

int landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version < 0 ? 0 : (int)version;
}

int landlock_allow_only(const struct landlock_grant *grants, size_t count, struct error *error)
{
    int version = landlock_version();
    if (version == 0)
        return 0;

    struct landlock_ruleset_attr handled = {
        .handled_access_fs = ACCESS_VERSION_1 | (version >= 3 ? ACCESS_TRUNCATE : 0),
    };
    CLEANUP(fd_close)
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    if (ruleset < 0)
        return FAIL_ERRNO(error, "cannot make a Landlock ruleset");

    for (size_t i = 0; i < count; i++) {
        struct stat info;
        struct landlock_path_beneath_attr rule = {
            .parent_fd = grants[i].fd,
            .allowed_access = access_of_kind[grants[i].kind] & handled.handled_access_fs,
        };
        if (fstat(grants[i].fd, &info) == 0 && !S_ISDIR(info.st_mode))
            rule.allowed_access &= ACCESS_OF_FILES;
        if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
            return FAIL_ERRNO(error, "cannot add a Landlock rule");
    }
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return FAIL_ERRNO(error, "cannot enter Landlock");
    return 0;
}
