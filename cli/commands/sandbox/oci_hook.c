/*
 * `postern hook`, an OCI hook. It attaches a container in place at createRuntime, and detaches the
 * container at poststop.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "cli/api/client.h"
#include "cli/api/request_body.h"
#include "cli/api/secrets.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "cli/sandbox/launch.h"
#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define STATE_MAX (4 * MIB)

enum {
    ENGINE_ID_SIZE = 64,
    SHORT_ID_SIZE = 12,
    FULL_ID_MAX = 59, /* the longest id that fits in a sandbox's name */
};

static json_t *read_state(void)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(STATE_MAX);
    int status = fd_read_all(STDIN_FILENO, &text);

    return status < 0 ? NULL : json_parse(buffer_slice(&text), NULL);
}

/*
 * Returns "oci-" and the container id, shortened as container engines do. An id that is not valid
 * in a name is replaced by its digest.
 */
static json_t *name_for(struct slice id)
{
    const struct digest digest = digest_of(id);
    const struct digest_hex hex = digest_format(&digest);
    bool is_usable = slice_is_alphanumeric_or(id, "._-") &&
                     (id.size == ENGINE_ID_SIZE || id.size <= FULL_ID_MAX);

    return json_sprintf("oci-%.*s",
                        is_usable && id.size <= FULL_ID_MAX ? (int)id.size : SHORT_ID_SIZE,
                        is_usable ? id.data : hex.text);
}

static int attach(struct invocation *invocation, const json_t *state, json_t *request,
                  struct error *error)
{
    CLEANUP(json_release) json_t *sandbox = NULL;

    json_object_update_new(
        request, json_pack("{so sb}", "netns",
                           json_sprintf("/proc/%" PRIu64 "/ns/net", json_count(state, "pid")),
                           "in_place", true));

    CLEANUP(json_release) json_t *secrets = NULL;
    int status = secrets_gather(invocation, json_object_get(request, "policy"), &secrets, error);
    if (status == 0) /* a restarted container has its old id but a new namespace */
        status =
            client_remove(invocation, json_text(request, "name"), REMOVE_KEEPING_QUARANTINE, error);
    if (status == 0)
        status = launch_attach(invocation, request, secrets, &sandbox, error);
    print_warnings(json_object_get(sandbox, "warnings"));
    return status;
}

int command_hook(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release)
    json_t *state = isatty(STDIN_FILENO) ? NULL : read_state(), *request = NULL;
    bool has_stopped = strcmp(json_text(state, "status"), "stopped") == 0;

    if (!json_text(state, "id")[0] || (!has_stopped && json_count(state, "pid") == 0))
        return FAIL(error, -EINVAL,
                    "a container runtime runs this, with the container's state on stdin; see "
                    "docs/attaching.md");

    CLEANUP(json_release) json_t *name = name_for(slice_of(json_text(state, "id")));
    if (has_stopped) {
        int status =
            client_remove(invocation, json_string_value(name), REMOVE_KEEPING_QUARANTINE, error);
        return status == -ENOTCONN ? 0 : status;
    }

    int status = body_build_sandbox(invocation, "oci", &request, error);
    json_object_set(request, "name", name);
    return status < 0 ? status : attach(invocation, state, request, error);
}
