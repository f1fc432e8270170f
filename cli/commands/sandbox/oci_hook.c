/*
 * `postern hook`, an OCI hook. It attaches a container in place at createRuntime, and detaches the
 * container at poststop.
 */
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "cli/api/request_body.h"
#include "cli/api/secrets.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/container.h"
#include "cli/sandbox/oci_json.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define STATE_MAX (4 * MIB)

static json_t *read_state(void)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(STATE_MAX);
    int status = fd_read_all(STDIN_FILENO, &text);

    return status < 0 ? NULL : json_parse(buffer_slice(&text), NULL);
}

/* The runtime is this process's parent. */
static int check_capabilities(const json_t *state, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(OCI_JSON_MAX);
    CLEANUP(json_release) json_t *config = NULL;
    char path[PATH_MAX], runtime[PATH_MAX] = "";

    TEXT_FORMAT(path, "%s/config.json", json_text(state, "bundle"));
    if (file_read(AT_FDCWD, path, &text) < 0 || !(config = oci_json_parse(buffer_slice(&text))))
        return FAIL(error, -EINVAL, "cannot read the container's capabilities in %s", path);
    TEXT_FORMAT(path, "/proc/%d/exe", getppid());
    ignore_result((int)readlink(path, runtime, sizeof(runtime) - 1));
    return container_check_capabilities(config, json_object_get(config, "process"), runtime, error);
}

int command_hook(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release)
    json_t *state = isatty(STDIN_FILENO) ? NULL : read_state();
    bool has_stopped = strcmp(json_text(state, "status"), "stopped") == 0;

    if (!json_text(state, "id")[0] || (!has_stopped && json_count(state, "pid") == 0))
        return FAIL(error, -EINVAL,
                    "a container runtime runs this, with the container's state on stdin; see "
                    "docs/attaching.md");
    if (has_stopped)
        return container_detach(invocation, state, error);

    CLEANUP(json_release) json_t *request = NULL, *secrets = NULL, *sandbox = NULL;
    int status = check_capabilities(state, error);
    if (status == 0)
        status = body_build_sandbox(invocation, "oci", &request, error);
    if (status == 0)
        status = secrets_gather(invocation, json_object_get(request, "policy"), &secrets, error);
    return status < 0 ? status
                      : container_attach(invocation, state, request, secrets, &sandbox, error);
}
