/* The identifiers of the SPDX License List, by the Linux Foundation's SPDX project (CC0-1.0). */
#pragma once

/* Each line holds identifiers separated by spaces, in alphabetical order. Ends with NULL. */
extern const char *const spdx_id_lines[];
