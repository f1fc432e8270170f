#include "lib/confine/confine.h"

#include <grp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/confine/landlock.h"
#include "lib/confine/syscalls.h"

static int drop_privileges(struct error *error)
{
    const struct rlimit no_core = {0, 0};
    cap_t none = cap_init();
    int status = none ? cap_set_proc(none) : -1;

    cap_free(none);
    if (status < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || setrlimit(RLIMIT_CORE, &no_core) < 0)
        return FAIL_ERRNO(error, "cannot give up privileges");
    return 0;
}

int confine_user(uid_t uid, gid_t gid, struct error *error)
{
    for (cap_value_t capability = 0; capability < (cap_value_t)cap_max_bits(); capability++)
        if (cap_drop_bound(capability) < 0)
            return FAIL_ERRNO(error, "cannot drop capabilities");
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return FAIL_ERRNO(error, "cannot become user %u (the config's first_uid chooses it)", uid);

    return drop_privileges(error);
}

static int confine_files(const struct confinement *confinement, struct error *error)
{
    struct landlock_grant grants[1 + ARRAY_SIZE(confinement->readable)];
    size_t count = 0;

    if (confinement->rights & (RIGHT_READ_HOME | RIGHT_WRITE_HOME))
        grants[count++] = (struct landlock_grant){
            confinement->home,
            (confinement->rights & RIGHT_WRITE_HOME) && !confinement->is_read_only ? GRANT_WRITE
                                                                                   : GRANT_READ};
    for (size_t i = 0; i < ARRAY_SIZE(confinement->readable); i++)
        if (confinement->readable[i] >= 0)
            grants[count++] = (struct landlock_grant){confinement->readable[i], GRANT_READ};
    return landlock_allow_only(grants, count, error);
}

int confine_process(const struct confinement *confinement, struct error *error)
{
    pid_t parent = getppid();
    bool is_root = geteuid() == 0;

    if (fchdir(confinement->home) < 0 || (is_root && (chroot(".") < 0 || chdir("/") < 0)))
        return FAIL_ERRNO(error, "cannot enter its own directory");

    int status =
        is_root ? confine_user(confinement->uid, confinement->gid, error) : drop_privileges(error);
    if (status < 0)
        return status;
    /* Changing the uid cleared the parent-death signal, so set it now. */
    if (confinement->dies_with_parent &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        return FAIL(error, -ESRCH, "the supervisor is gone");
    status = confine_files(confinement, error);
    return status < 0 ? status : syscalls_allow_only(confinement->rights, error);
}

void confine_lock_memory(void)
{
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0)
        mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}
