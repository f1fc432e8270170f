/* Pulls all of a sandbox's work: its workspace, and its --copy-out paths. */
#pragma once

#include "cli/workspace/base/report.h"
#include "cli/workspace/work.h"

enum {
    WORK_RESTART_WAIT_MS = 120000
};

struct pull_result {
    struct change_report report;
    bool leaves_work; /* some work is still only in the sandbox */
    /* ignored or withheld files, or files that a mistyped --copy-out missed */
    bool leaves_other_files;
    /* the result of the last --copy-out that failed, described in `copy_error` */
    int copy_status;
    struct error copy_error;
    bool has_workspace;
    char guest_path[PATH_MAX];
};

static inline void pull_result_release(struct pull_result *pulled)
{
    report_release(&pulled->report);
}

/*
 * Retries while the gateway restarts or the guest stops. With `checks_accepts`, an --accept that
 * matches nothing is an error. A failed --copy-out does not fail the call: see `copy_status`. The
 * caller releases `pulled`, even on failure.
 */
MUST_CHECK int work_pull(struct tracked_work *work, bool checks_accepts, struct pull_result *pulled,
                         struct error *error);
