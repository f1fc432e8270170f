/*
 * Started by `postern serve`, by `postern doctor`, and by commands that only read, as:
 *
 *     postern-supervisor STATE_DIR CONFIG_OR_EMPTY stay|exit-when-idle|rehearse|read|read-cache
 */
#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/worker/worker.h"
#include "supervisor/processes/children.h"
#include "supervisor/processes/keeper.h"
#include "supervisor/processes/listeners.h"
#include "supervisor/processes/secret_holder.h"
#include "supervisor/read_only.h"
#include "supervisor/sandboxes/drift.h"
#include "supervisor/sandboxes/reaper.h"
#include "supervisor/sandboxes/requests.h"
#include "supervisor/self_test.h"
#include "supervisor/settings/store.h"
#include "supervisor/state/directory.h"
#include "supervisor/state/memory_files.h"
#include "supervisor/state/reservations.h"

enum {
    STOP_WAIT_MS = 3000,
    EXIT_BAD_INPUT = 2,
};

void supervisor_record_event(struct supervisor *supervisor, const char *event)
{
    struct record record;

    record_begin(&record, RECORD_GATEWAY, NULL);
    record_add_text(&record, FIELD_EVENT, event);
    record_add_text(&record, FIELD_DETAIL, "postern " POSTERN_VERSION);
    recorder_note(&supervisor->recorder, &record);
}

void supervisor_alert(struct supervisor *supervisor, enum reason reason, const char *detail)
{
    struct record record;

    record_begin_alert(&record, NULL, reason, detail);
    recorder_note(&supervisor->recorder, &record);
    log_line("%s%s%s", reason_describe(reason)->meaning, detail ? ": " : "", detail ? detail : "");
}

void supervisor_check_ready(struct supervisor *supervisor)
{
    if (supervisor->phase != PHASE_STARTING || !supervisor->is_restored ||
        !children_have_started(supervisor))
        return;
    supervisor->phase = PHASE_SERVING;
    manager_tell(&supervisor->manager, "READY=1");
    log_line("ready, with %zu sandboxes", supervisor->link_count);
}

/* auditd outlasts the producers, so that their last records reach the log. keyd then signs those,
 * and the exporter sends them. */
static unsigned roles_to_stop(const struct supervisor *supervisor)
{
    const unsigned rest = ROLE_BIT(ROLE_KEYD) | ROLE_BIT(ROLE_EXPORTER);

    return supervisor->phase == PHASE_STOPPING_WORKERS ? ~(rest | ROLE_BIT(ROLE_AUDITD))
           : supervisor->phase == PHASE_STOPPING_LOG   ? ROLE_BIT(ROLE_AUDITD)
                                                       : rest;
}

static void stop_next(struct supervisor *supervisor)
{
    children_stop(supervisor, roles_to_stop(supervisor), false);
    timer_start(&supervisor->stop_deadline, STOP_WAIT_MS);
}

static void continue_stopping(struct supervisor *supervisor)
{
    while (supervisor->phase > PHASE_SERVING && supervisor->reaper == 0 &&
           !children_are_running(supervisor, roles_to_stop(supervisor))) {
        if (supervisor->phase == PHASE_STOPPING_REST) {
            event_base_loopexit(supervisor->loop, NULL);
            return;
        }
        supervisor->phase++;
        stop_next(supervisor);
    }
}

void supervisor_stop(struct supervisor *supervisor, int exit_status)
{
    if (supervisor->phase > PHASE_SERVING)
        return;
    supervisor->phase = PHASE_STOPPING_WORKERS;
    supervisor->exit_status = exit_status;
    manager_tell(&supervisor->manager, "STOPPING=1");
    state_stop_listening(supervisor);
    launcher_cancel_build(supervisor);
    stop_next(supervisor);
    continue_stopping(supervisor);
}

static void on_stop_deadline(void *owner)
{
    struct supervisor *supervisor = owner;

    children_stop(supervisor, roles_to_stop(supervisor), true);
    timer_start(&supervisor->stop_deadline, HEARTBEAT_MS);
}

static void on_tick(void *owner)
{
    struct supervisor *supervisor = owner;

    timer_start(&supervisor->tick, HEARTBEAT_MS);
    if (supervisor->manager.has_watchdog)
        manager_tell(&supervisor->manager, "WATCHDOG=1");
    children_check_heartbeats(supervisor);
    if (supervisor->phase > PHASE_SERVING || supervisor_is_read_only(supervisor))
        return;
    patrol_run(supervisor);
    settings_watch_library(supervisor);
    reaper_run(supervisor);
    memory_files_save_tallies(supervisor);
    secrets_keep_held(supervisor);
}

static void on_signal(void *owner, unsigned ready)
{
    struct supervisor *supervisor = owner;
    struct signalfd_siginfo signal;
    int status;

    (void)ready;
    if (read(supervisor->signals.fd, &signal, sizeof(signal)) != sizeof(signal))
        return;
    if (signal.ssi_signo == SIGHUP)
        settings_reload(supervisor);
    else if (signal.ssi_signo != SIGCHLD)
        supervisor_stop(supervisor, EXIT_SUCCESS);
    /* Any other child is a keeper, whose end control sees for itself. */
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (!children_note_exit(supervisor, pid, status) &&
            !reaper_note_exit(supervisor, pid, status) && !memory_files_note_exit(supervisor, pid))
            launcher_note_exit(supervisor, pid, status);
    continue_stopping(supervisor);
}

static int start_loop(struct supervisor *supervisor, struct error *error)
{
    sigset_t handled;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGTERM);
    sigprocmask(SIG_BLOCK, &handled, NULL);

    int signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    supervisor->loop = loop_new();
    if (signals < 0 || !supervisor->loop)
        return FAIL_ERRNO(error, "cannot make an event loop");
    watch_init(&supervisor->signals, supervisor->loop, signals, on_signal, supervisor);
    watch_want(&supervisor->signals, WATCH_READ);
    timer_init(&supervisor->stop_deadline, supervisor->loop, on_stop_deadline, supervisor);
    timer_init(&supervisor->tick, supervisor->loop, on_tick, supervisor);
    timer_start(&supervisor->tick, HEARTBEAT_MS);
    return 0;
}

static bool has_doors(const struct config *config)
{
    return config->listen.proxy.port != 0 || config->listen.dns.port != 0;
}

/* In a container, root may lack the right to make namespaces, and can still serve its doors. */
static int open_yard(struct supervisor *supervisor, struct error *error)
{
    const struct config *config = &supervisor->settings.config;
    int status = geteuid() == 0
                     ? yard_open(&supervisor->yard, supervisor->state_directory, config, error)
                     : -EPERM;

    if ((status != -EPERM && status != -EACCES) || yard_is_open(&supervisor->yard) ||
        !has_doors(config))
        return status;
    log_line(
        "there is no right to make a network namespace, so only the config's listen is served");
    return 0;
}

static int start(struct supervisor *supervisor, const char *state_path, struct error *error)
{
    const struct config *config = &supervisor->settings.config;

    if (geteuid() != 0 && !has_doors(config))
        return FAIL(
            error, -EPERM,
            "the gateway needs root, to make its network namespace; run: sudo postern serve. "
            "Without root it can serve only the config's listen.proxy and listen.dns");
    manager_open(&supervisor->manager);
    umask(022);
    fd_raise_limit();

    int status = start_loop(supervisor, error);
    if (status == 0)
        status = state_open(supervisor, state_path, error);
    if (status == 0)
        status = memory_files_open(supervisor, error);
    if (status == 0)
        status = supervisor_open_promises(supervisor, error);
    if (status == 0 && chdir("/") < 0)
        status = FAIL_ERRNO(error, "cannot leave the working directory");
    if (status == 0)
        status = doors_open(supervisor, error);
    if (status == 0)
        status = settings_start(supervisor, error);
    if (status == 0)
        status = open_yard(supervisor, error);
    if (status == 0)
        status = secrets_open(supervisor, error);
    if (status == 0)
        status = state_listen(supervisor, error);
    if (status < 0)
        return status;
    supervisor_record_event(supervisor, "start");
    patrol_start(supervisor);
    manager_watch_disk_waits(&supervisor->manager);
    status = children_start(supervisor, error);
    if (status < 0)
        state_stop_listening(supervisor);
    return status;
}

static int run_read_only(struct supervisor *supervisor, const char *state_path, bool has_cache)
{
    const unsigned roles =
        ROLE_BIT(ROLE_CONTROL) | ROLE_BIT(has_cache ? ROLE_PKGCACHE : ROLE_READER);
    struct error error;

    supervisor->manager.socket = -1;
    fd_raise_limit();
    if (start_loop(supervisor, &error) < 0 ||
        read_only_start(supervisor, state_path, roles, &error) < 0) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    event_base_dispatch(supervisor->loop);
    return supervisor->exit_status;
}

/* It is read again on SIGHUP, from another working directory. */
static const char *anchor(const char *path)
{
    static char whole[2 * PATH_MAX];
    char here[PATH_MAX];

    return path[0] != '/' && getcwd(here, sizeof(here)) && TEXT_FORMAT(whole, "%s/%s", here, path)
               ? whole
               : path;
}

int main(int argc, char **argv)
{
    static struct supervisor supervisor;
    struct error error;

    if (argc != 4) {
        log_line("this program is part of 'postern serve', which starts it");
        return EXIT_BAD_INPUT;
    }
    program_invocation_short_name = (char *)"postern";
    supervisor.exit_when_idle = strcmp(argv[3], "exit-when-idle") == 0;
    supervisor.config_path = argv[2][0] ? anchor(argv[2]) : NULL;
    if (config_load(supervisor.config_path, &supervisor.settings.config, &error) < 0) {
        log_line("%s", error.text);
        return EXIT_BAD_INPUT;
    }
    if (strcmp(argv[3], "rehearse") == 0) {
        if (rehearsal_run(&supervisor.yard, &supervisor.settings.config, &error) == 0)
            return EXIT_SUCCESS;
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    if (strcmp(argv[3], "read") == 0 || strcmp(argv[3], "read-cache") == 0)
        return run_read_only(&supervisor, argv[1], strcmp(argv[3], "read-cache") == 0);
    if (start(&supervisor, argv[1], &error) == 0) {
        event_base_dispatch(supervisor.loop);
        secrets_keep_held(&supervisor);
    } else {
        log_line("%s", error.text);
        supervisor.exit_status = EXIT_FAILURE;
    }
    if (!children_are_running(&supervisor, ~0U))
        memory_files_close(&supervisor);
    if (yard_is_open(&supervisor.yard) && !links_exist(&supervisor))
        yard_unpin(&supervisor.yard);
    return supervisor.exit_status;
}
