/* What a caller asks of a new sandbox. The same JSON is kept in the database, with a digest for the
 * policy. */
#pragma once

#include "lib/base/json.h"
#include "lib/ipc/message.h"

struct sandbox_spec {
    struct link_message link; /* the name is empty, and the address 0, where they are left open */
    struct range range;       /* of a source */
    struct plan plan;         /* of one that Postern starts */
    json_t *launch;           /* its own; see `facts` in vm.h */
    bool is_spare;
};

static inline void sandbox_spec_release(struct sandbox_spec *spec)
{
    json_release(&spec->launch);
}

/* NULL for a member that is missing or null. */
static inline json_t *body_get(const json_t *request, const char *key)
{
    json_t *value = json_object_get(request, key);
    return json_is_null(value) ? NULL : value;
}

MUST_CHECK int sandbox_spec_parse(const json_t *request, struct sandbox_spec *spec,
                                  struct error *error);

/* Checks a member that names something, and copies it if it is there. */
MUST_CHECK int body_read_name(const json_t *request, const char *key,
                              char out[SANDBOX_NAME_MAX + 1], struct error *error);

/* Refuses anything but an object whose members are all among the space-separated `known`. */
MUST_CHECK int body_check_members(const json_t *object, const char *known, struct error *error);

bool id_is_sandbox(const char *text);
