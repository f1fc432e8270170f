/*
 * `metrics`: serves the copy of the gateway's metrics that `node` keeps in a file. So the process
 * that faces the network needs neither root nor the gateway's socket.
 */
#include <fcntl.h>

#include "cli/kubernetes/commands.h"
#include "cli/kubernetes/server.h"
#include "lib/base/file.h"

static int answer(void *file, struct slice path, struct slice body, struct buffer *response)
{
    (void)body;
    if (!slice_is(path, "/metrics"))
        return 404;
    if (file_read(AT_FDCWD, file, response) == 0)
        return 200;
    buffer_add_text(response, "The gateway does not answer.\n");
    return 503;
}

int run_metrics(char **operands, struct error *error)
{
    struct small_server server = {.address = operands[0],
                                  .port = operands[1],
                                  .content_type = "text/plain; version=0.0.4",
                                  .answer = answer,
                                  .owner = operands[2]};

    return small_server_run(&server, error);
}
