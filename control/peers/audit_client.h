/* What control knows of the log: its state, as auditd and the exporter tell it. */
#pragma once

#include "control/control.h"

/*
 * Has auditd write all that the rings hold, and with `signs` add a checkpoint and sync it. Returns
 * a serial, which the state's `done` reaches when that is so; `waiters` are resumed on any news.
 */
uint64_t journal_flush(struct control *control, bool signs);

/* Takes every message from auditd, the reader and the exporter. */
void journal_handle(struct control *control, const struct peer *from,
                    const struct message *message);
