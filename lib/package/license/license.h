/* Licences, as SPDX identifiers and expressions. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

enum {
    LICENSE_TEXT_MAX = 180 /* of an expression */
};

/* From worst to best, so that AND takes the lower of two and OR the higher. */
enum license_standing {
    LICENSE_REFUSED,
    LICENSE_UNKNOWN,
    LICENSE_ACCEPTED,
};

typedef enum license_standing license_judge(void *context, struct slice id);

/* Calls `judge` for each known identifier. A malformed expression is unknown at best. */
enum license_standing license_evaluate(struct slice expression, license_judge *judge,
                                       void *context);

/* Checks an entry of a policy's list: an identifier, which may have stars. */
MUST_CHECK int license_check_pattern(struct slice pattern, struct error *error);
/* Ignores case, and the difference between ID, ID-only, ID-or-later and ID+. */
bool license_matches(struct slice pattern, struct slice id);

/*
 * Appends what a package says of its licence to an expression, after `conjunction` (AND or OR) if
 * the expression has begun. `text` is an expression, or a name such as "The MIT License". Any part
 * that is not understood becomes NOASSERTION.
 */
void license_append(struct buffer *expression, const char *conjunction, struct slice text);
