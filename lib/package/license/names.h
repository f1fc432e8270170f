/* Recognises the common licences by the names that packages give them. */
#pragma once

#include "lib/base/slice.h"

/* Returns an SPDX expression for a text such as "Apache License, Version 2.0", or NULL. */
const char *license_find_by_name(struct slice text);
