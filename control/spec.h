/* What a caller asks of a new sandbox. The same JSON is kept in the database, with a digest for the
 * policy. */
#pragma once

#include "lib/base/json.h"
#include "lib/ipc/message.h"

struct spec {
    struct link_message link; /* the name is empty, and the address 0, where they are left open */
    struct range range;       /* of a source */
    const json_t *labels;     /* borrowed from the request; NULL if there are none */
};

MUST_CHECK int spec_parse(const json_t *request, struct spec *spec, struct error *error);

/* Checks a member that names something, and copies it if it is there. */
MUST_CHECK int spec_read_name(const json_t *request, const char *key,
                              char out[SANDBOX_NAME_MAX + 1], struct error *error);

/* Refuses anything but an object whose members are all among the space-separated `known`. */
MUST_CHECK int spec_check_members(const json_t *object, const char *known, struct error *error);

bool spec_is_id(const char *text);
