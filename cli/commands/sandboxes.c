#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/output.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

/* Turns a sandbox into what the table shows of it. */
static void present_sandbox(json_t *sandbox)
{
    static const char *const sources[] = {"isolation", "image", "snapshot", "netns", "tap"};
    uint64_t now_us = clock_wall_us(), created_us = now_us;

    ignore_result(timestamp_parse(slice_of(json_text(sandbox, "created")), &created_us));
    json_object_set_new(
        sandbox, "age",
        json_string(
            units_format_duration((now_us - MIN(now_us, created_us)) / 1000000 * 1000).text));
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        if (json_text(sandbox, sources[i])[0])
            json_object_set(sandbox, "source", json_object_get(sandbox, sources[i]));
    if (json_is_true(json_object_get(sandbox, "quarantined")))
        json_object_set_new(sandbox, "state", json_string("quarantined"));
    else if (strcmp(json_text(sandbox, "mode"), "observe") == 0 &&
             strcmp(json_text(sandbox, "state"), "running") == 0)
        json_object_set_new(sandbox, "state", json_string("observed"));
}

int command_ls(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    int status = client_get(invocation, "/v1/sandboxes", &reply, error);
    json_t *sandboxes = json_object_get(reply, "sandboxes"), *sandbox;
    size_t i;

    if (status < 0)
        return status;
    if (option_value(invocation, OPTION_JSON)) {
        print_json(sandboxes);
        return 0;
    }
    json_array_foreach(sandboxes, i, sandbox)
        present_sandbox(sandbox);
    print_columns(sandboxes, "name id tenant state address enforcement policy age source");
    return 0;
}
