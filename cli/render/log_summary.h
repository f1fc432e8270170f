/* What /v1/records/summary gives, on a screen. */
#pragma once

#include "lib/base/json.h"

/* It changes the summary as it goes. */
void log_summary_print(json_t *summary);
