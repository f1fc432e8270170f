/*
 * The exporter process, which runs only while the config has exporters. It reads the log's files
 * and nothing waits for it, so a slow or unreachable destination delays neither traffic nor another
 * destination.
 */
#include <curl/curl.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "auditd/exporter/pipeline.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/tls/roots.h"
#include "lib/worker/worker.h"

#define RESOLVER_FILE_MAX (16 * MIB)

enum {
    FAILURES_BEFORE_ALERT = 3,
    DRAIN_WAIT_MS = 2500,
    DRAIN_STEP_MS = 10,
};

struct exporter {
    struct worker worker;
    struct buffer roots;
    struct export_pipeline pipelines[EXPORTERS_MAX];
    size_t pipeline_count;
    struct timer tick;
    struct export_state_message last_sent;
    uint64_t failures_at_last_success[EXPORTERS_MAX];
    bool has_alerted[EXPORTERS_MAX];
};

static void raise_alert(struct exporter *exporter, const struct export_pipeline *pipeline,
                        enum reason reason, const char *cause)
{
    struct record record;
    char detail[512];

    TEXT_FORMAT(detail, "%s: %s", pipeline->sink.settings->name, cause);
    record_begin_alert(&record, NULL, reason, detail);
    recorder_write_best_effort(&exporter->worker.recorder, &record);
    log_line("%s: %s", reason_describe(reason)->meaning, detail);
}

static void send_state_to_control(struct exporter *exporter)
{
    channel_send(worker_channel(&exporter->worker, ROLE_CONTROL, 0), MESSAGE_EXPORT_STATE,
                 &exporter->last_sent);
}

static void on_tick(void *owner)
{
    struct exporter *exporter = owner;
    bool has_changed = false;

    timer_start(&exporter->tick, HEARTBEAT_MS);
    for (size_t i = 0; i < exporter->pipeline_count; i++) {
        const struct pipeline_report report = pipeline_take_report(&exporter->pipelines[i]);
        const bool is_down =
            report.state.failure[0] &&
            report.state.failures >= exporter->failures_at_last_success[i] + FAILURES_BEFORE_ALERT;
        if (report.gap[0])
            raise_alert(exporter, &exporter->pipelines[i], REASON_EXPORT_GAP, report.gap);
        if (is_down && !exporter->has_alerted[i])
            raise_alert(exporter, &exporter->pipelines[i], REASON_EXPORT_FAILED,
                        report.state.failure);
        if (!report.state.failure[0])
            exporter->failures_at_last_success[i] = report.state.failures;
        exporter->has_alerted[i] = is_down;
        has_changed |=
            memcmp(&report.state, &exporter->last_sent.all[i], sizeof(report.state)) != 0;
        exporter->last_sent.all[i] = report.state;
    }
    if (has_changed)
        send_state_to_control(exporter);
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    (void)from;
    if (message->type == MESSAGE_OPENED)
        send_state_to_control(owner);
}

/*
 * Copies the host's resolver files into the chroot, so that names resolve as they do on the host.
 */
static void install_resolver_files(struct worker *worker)
{
    static const char *const files[] = {"hosts", "resolv.conf"};
    CLEANUP(fd_close) int etc = directory_open(AT_FDCWD, "/etc");
    CLEANUP(fd_close) int private_etc = -1;

    if (geteuid() != 0) { /* without root there is no chroot, so use /etc itself */
        fd_close(&worker->trust);
        worker->trust = fd_take(&etc);
        return;
    }
    /* Recreate the directory, because an earlier exporter could have left a symbolic link in it. */
    ignore_result(directory_remove(worker->home, "etc"));
    if (mkdirat(worker->home, "etc", 0755) < 0 ||
        (private_etc = directory_open(worker->home, "etc")) < 0)
        return;
    ignore_result(file_write(private_etc, "nsswitch.conf", SLICE("hosts: files dns\n"), 0644));
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(RESOLVER_FILE_MAX);
        if (file_read(etc, files[i], &text) == 0)
            ignore_result(file_write(private_etc, files[i], buffer_slice(&text), 0644));
    }
}

static int start(struct exporter *exporter, struct error *error)
{
    struct worker *worker = &exporter->worker;
    int status = worker_init(worker, ROLE_EXPORTER, on_message, exporter, error);
    if (status < 0)
        return status;

    const struct config *config = &worker->settings->config;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return FAIL(error, -ENOMEM, "cannot start libcurl");
    status = roots_read(config->extra_roots, &exporter->roots, error);
    for (size_t i = 0; i < config->exporters.count; i++) {
        struct export_pipeline *pipeline = &exporter->pipelines[exporter->pipeline_count++];
        pipeline->sink = (struct export_sink){config, &config->exporters.all[i],
                                              &config->exporter_secrets[i], .log = worker->shared};
        pipeline->home = worker->home;
        ignore_result(sink_prepare_tls(&pipeline->sink, &exporter->roots, &pipeline->setup_error));
    }
    install_resolver_files(worker);
    if (status == 0)
        status = worker_confine(
            worker, RIGHT_WRITE_HOME | RIGHT_NETWORK | RIGHT_THREADS | RIGHT_SOCKETPAIR, error);
    for (size_t i = 0; status == 0 && i < exporter->pipeline_count; i++)
        if ((status = pipeline_start(&exporter->pipelines[i])) < 0)
            return FAIL_CAUSE(error, status, "cannot start a thread");
    timer_init(&exporter->tick, worker->loop, on_tick, exporter);
    timer_start(&exporter->tick, 0);
    return status;
}

/* Waits briefly for the last records, so that a short-lived gateway's records are exported too. */
static void drain(struct exporter *exporter)
{
    unsigned waited_ms = 0;

    for (size_t i = 0; i < exporter->pipeline_count; i++)
        atomic_store(&exporter->pipelines[i].is_stopping, true);
    for (size_t i = 0; i < exporter->pipeline_count; i++)
        for (; !atomic_load(&exporter->pipelines[i].has_stopped) && waited_ms < DRAIN_WAIT_MS;
             waited_ms += DRAIN_STEP_MS)
            usleep(DRAIN_STEP_MS * 1000);
}

/* Ends with _exit(), because a thread may still be inside a library that exit() would tear down. */
int main(void)
{
    static struct exporter exporter;
    struct error error;
    const int status = worker_run(&exporter.worker, start(&exporter, &error), &error);

    if (status == EXIT_SUCCESS)
        drain(&exporter);
    _exit(status);
}
