/* Recognises the common licences by the names that packages give them. */
#pragma once

#include "lib/base/buffer.h"

#define LICENSE_NOT_UNDERSTOOD "NOASSERTION"

/*
 * Appends an SPDX expression for a text such as "Apache License, Version 2.0". It joins with AND
 * each licence that the text names, and LICENSE_NOT_UNDERSTOOD if the text says anything else.
 */
void license_translate_name(struct slice text, struct buffer *out);

/* Whether the text names licences, and says nothing else. */
bool license_name_is_understood(struct slice text);
