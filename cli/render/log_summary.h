/* Prints the response of /v1/records/summary as tables. */
#pragma once

#include "lib/formats/json.h"

/* Removes the printed items from the arrays in `summary`. */
void log_summary_print(json_t *summary);
