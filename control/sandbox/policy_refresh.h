/*
 * What the operator has set for everyone: named policies, ceilings and sources. When any of that
 * changes, all that depends on it is compiled again, and then put in force together. What no longer
 * compiles keeps its last good form, and raises an alert.
 */
#pragma once

#include "control/policy/cache.h"

/* Both borrow the sealed library. */
MUST_CHECK int site_read_library(struct control *control, int sealed, struct error *error);
void site_replace_library(struct control *control, int sealed);

/* Call it when a policy has been compiled, and with each tick. */
void site_carry_on(struct control *control);

/* For a policy just put in force, which may have been compiled with an older library. */
void site_note_policy(struct control *control, const struct cached_policy *policy);

/* With no tenant, the site's. NULL if there is none. */
const struct cached_policy *site_find_ceiling(const struct control *control, const char *tenant);
/* Fails if a sandbox of this tenant would be under a ceiling that has never been valid. */
MUST_CHECK int site_check_ceilings(const struct control *control, const char *tenant,
                                   struct error *error);
