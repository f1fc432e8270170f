/* Bringing all of a sandbox's work back: its workspace, and what is to be copied out. */
#pragma once

#include "cli/workspace/base/report.h"
#include "cli/workspace/work.h"

enum {
    WORK_RESTART_WAIT_MS = 120000
};

struct pull_result {
    struct change_report report;
    bool leaves_work;        /* in the sandbox */
    bool leaves_other_files; /* files that are not work, or that a mistyped --copy-out has missed */
    int copy_status;         /* of the last --copy-out that failed, with `copy_error` */
    struct error copy_error;
    bool has_workspace;
    char guest_path[PATH_MAX];
};

static inline void pull_result_release(struct pull_result *pulled)
{
    report_release(&pulled->report);
}

/* Brings all of it back. It waits out a gateway that restarts, and a guest that is stopping. */
MUST_CHECK int work_pull(struct tracked_work *work, bool checks_accepts, struct pull_result *pulled,
                         struct error *error);
