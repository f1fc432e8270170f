#include "cli/workspace/work_summary.h"

#include "cli/base/interrupt.h"
#include "cli/render/output.h"
#include "cli/workspace/state/folder_lock.h"
#include "cli/workspace/state/session.h"
#include "lib/base/log.h"

#define KEEP_PERIOD "for vm.keep_stopped, by default an hour"

void work_print(const struct tracked_work *work, const struct pull_result *pulled, FILE *json_to)
{
    const struct change_report *report = &pulled->report;
    const json_t *each;
    size_t i;

    if (!option_value(work->invocation, OPTION_JSON)) {
        if (pulled->has_workspace || report->counts[REPORT_WITHHELD] > 0)
            report_print(report, pulled->has_workspace ? "workspace" : "--copy-out");
        return;
    }

    CLEANUP(json_release) json_t *description = report_describe(report);
    if (json_to == stdout) {
        json_object_set_new(description, "work",
                            json_string(pulled->leaves_work ? "waiting" : "none"));
        print_json(description);
        return;
    }
    json_array_foreach(json_object_get(description, "changes"), i, each)
        if (json_dumpf(each, json_to, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
            fputc('\n', json_to);
    json_array_foreach(report->notes, i, each)
        print_note(json_string_value(each));
}

static void advise_on_ignored(const struct tracked_work *work, const struct pull_result *pulled,
                              const char *how_long)
{
    if (pulled->report.counts[REPORT_IGNORED] > 0)
        log_line("what git ignores stays in the sandbox%s; to get it: postern cp %s:%s/PATH PATH",
                 how_long, work_name(work), pulled->guest_path);
}

void work_print_advice(const struct tracked_work *work, const struct pull_result *pulled)
{
    const char *name = work_name(work);

    if (pulled)
        advise_on_ignored(work, pulled, "");
    if (pulled && pulled->report.counts[REPORT_WITHHELD] > 0 &&
        json_object_get(work->origin, "workspace"))
        log_line("to read what is withheld: postern workspace diff %s", name);
    if (pulled && pulled->report.counts[REPORT_WITHHELD] > 0)
        log_line("to take a file that is withheld: postern workspace pull %s --accept PATH", name);
    else if (!pulled || pulled->leaves_work)
        log_line("to finish the pull%s: postern workspace pull %s",
                 pulled && pulled->has_workspace ? ", once nothing is in its way" : "", name);
    if (pulled && pulled->leaves_work && pulled->has_workspace)
        log_line("to copy the sandbox's files as they are: postern cp %s:%s DIR", name,
                 pulled->guest_path);
    if (!pulled || pulled->leaves_work)
        log_line("%s is kept until its work is pulled, or discarded with: postern rm --force %s",
                 name, name);
}

static void stop_sandbox(const struct tracked_work *work)
{
    const struct api_target target = client_sandbox_target(work_id(work), "/kill");
    struct error error;

    if (client_call(work->invocation, &(struct api_request){"POST", .target = target.text}, NULL,
                    &error) < 0)
        log_line("cannot stop the sandbox: %s", error.text);
}

static void prune_sessions(const struct tracked_work *work)
{
    CLEANUP(folder_release) struct host_folder folder = FOLDER_NONE;
    struct error ignored;

    if (json_object_get(work->origin, "workspace") &&
        folder_open(&folder, json_text(work->origin, "workspace"), &ignored) == 0 &&
        folder_lock(&folder, false, &ignored) == 0)
        sessions_prune(&folder, work->invocation);
}

void work_finish_run(struct tracked_work *work, const struct pull_result *pulled)
{
    struct error error;

    if (interrupt_received())
        work->invocation->restart_wait_ms = 0;
    if (!pulled || pulled->leaves_work) {
        work_print_advice(work, pulled);
        stop_sandbox(work);
    } else if (pulled->leaves_other_files && work_linger(work, &error) == 0) {
        advise_on_ignored(work, pulled, " " KEEP_PERIOD);
        if (pulled->report.counts[REPORT_WITHHELD] > 0)
            log_line("to take those settings: postern workspace pull %s --accept PATH",
                     work_name(work));
        if (pulled->copy_status < 0)
            log_line("the sandbox is kept " KEEP_PERIOD "; see: postern cp %s:PATH PATH",
                     work_name(work));
        stop_sandbox(work);
    } else if (client_remove(work->invocation, work_id(work), REMOVE_DEFAULT, &error) == 0) {
        prune_sessions(work);
    } else {
        log_line("%s", error.text);
        stop_sandbox(work);
    }
}
