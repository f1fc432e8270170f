/* Queries of the log. Each is checked here, and its client is then handed to the reader. */
#pragma once

#include "control/api/server/call.h"

call_step records_get, records_get_summary, records_get_packages;

/* Once all that was recorded before the call is in the log. `query` may be NULL. */
void records_pass_to_reader(struct api_call *call, enum message_type type,
                            const struct query_message *query);
