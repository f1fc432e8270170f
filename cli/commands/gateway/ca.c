/* The `postern ca` commands. */
#include <fcntl.h>
#include <limits.h>

#include "cli/api/client.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/tls/trust.h"

static int print_ca(struct invocation *invocation, const struct api_request *request,
                    struct error *error)
{
    CLEANUP(json_release) json_t *ca = NULL;
    int status = client_call(invocation, request, &ca, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(ca);
    else if (status == 0)
        fputs(json_text(ca, "certificate"), stdout);
    return status;
}

int command_ca_show(struct invocation *invocation, struct error *error)
{
    char path[PATH_MAX];

    /* The gateway creates the CA on first use. If there is none yet, a real gateway is needed. */
    TEXT_FORMAT(path, "%s/" TRUST_DIRECTORY, invocation->state_directory);

    CLEANUP(fd_close) int trust = directory_open(AT_FDCWD, path);
    if (trust_find(trust, UINT32_MAX, &(uint32_t){0}) < 0)
        invocation->without_gateway = START_GATEWAY;
    return print_ca(invocation, &(struct api_request){.method = "GET", .target = "/v1/ca"}, error);
}

int command_ca_rotate(struct invocation *invocation, struct error *error)
{
    const bool forces = option_value(invocation, OPTION_FORCE);
    CLEANUP(json_release) json_t *request = json_pack("{sb}", "force", forces);
    int status = print_ca(invocation,
                          &(struct api_request){"POST", "/v1/ca/rotate", .body = request}, error);

    if (status == 0)
        log_line(forces ? "the earlier CAs are gone; running sandboxes must be given this one"
                        : "new sandboxes get this CA; those that run keep theirs");
    return status;
}
