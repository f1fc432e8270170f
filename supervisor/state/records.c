#include "supervisor/state/records.h"

#include <sys/eventfd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

int gateway_records_open(struct recorder *recorder, struct event_base *loop,
                         const struct state_directory *state, const struct config *config,
                         int doorbell, struct error *error)
{
    CLEANUP(fd_close) int ring = state_open_ring(state, state->rings, ROLE_SUPERVISOR, 0);
    int status = ring;

    if (status >= 0) {
        if (doorbell < 0)
            doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        status = doorbell < 0 ? errno_code()
                              : recorder_open(recorder, loop, ring, doorbell, &config->audit.drops);
    }
    return status < 0 ? FAIL_CAUSE(error, status, "cannot make a ring of records") : 0;
}

static void record_event(struct recorder *recorder, const char *event, const char *detail)
{
    struct record record;

    record_begin(&record, RECORD_GATEWAY, NULL);
    record_add_text(&record, FIELD_EVENT, event);
    record_add_text(&record, FIELD_DETAIL, detail);
    recorder_write_best_effort(recorder, &record);
}

void gateway_record_event(struct recorder *recorder, const char *event)
{
    record_event(recorder, event, "postern " POSTERN_VERSION);
}

void gateway_record_reload(struct recorder *recorder, struct slice waiting)
{
    char detail[KIB] = "every key applies";

    if (waiting.size > 0)
        TEXT_FORMAT(detail, "these keys wait for the next start: %.*s", SLICE_ARGS(waiting));
    record_event(recorder, "reload", detail);
    log_line("reloaded the config; %s", detail);
}

void gateway_record_alert(struct recorder *recorder, enum reason reason, const char *detail)
{
    struct record record;

    record_begin_alert(&record, NULL, reason, detail);
    recorder_write_best_effort(recorder, &record);
    log_line("%s%s%s", reason_describe(reason)->meaning, detail ? ": " : "", detail ? detail : "");
}
