/* `postern status` and `postern version`. */
#include <inttypes.h>

#include "cli/api/client.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/formats/units.h"

static void print_label(const char *label)
{
    print_text(stdout, COLOUR_FAINT, 12, label);
}

static void print_disk(const json_t *disk)
{
    print_label("disk");
    printf("%s of %s available", units_format_size(json_count(disk, "available")).text,
           units_format_size(json_count(disk, "size")).text);
    if (json_is_true(json_object_get(disk, "low")))
        print_text(stdout, COLOUR_WARNING, 0, ", which is low");
    putchar('\n');
}

static void print_status(const json_t *status)
{
    bool ready = json_is_true(json_object_get(status, "ready"));
    const json_t *item, *url;
    size_t i, j;

    print_label("gateway");
    printf("%s, version %s, ", json_text(status, "gateway"), json_text(status, "version"));
    if (json_object_get(status, "refusing"))
        print_text(stdout, COLOUR_BAD, 0, "not ready");
    else
        print_text(stdout, ready ? COLOUR_GOOD : COLOUR_WARNING, 0, ready ? "ready" : "recovering");
    puts(json_is_true(json_object_get(status, "exit_when_idle")) ? " (exits when idle)" : "");
    if (json_object_get(status, "refusing")) {
        print_label("contacts");
        print_text(stdout, COLOUR_BAD, 0, "refused");
        printf(": %s\n", json_text(status, "refusing"));
    }
    print_disk(json_object_get(status, "disk"));
    print_label("sandboxes");
    printf("%" PRIu64 " of %" PRIu64 "\n", json_count(status, "sandboxes"),
           json_count(status, "sandboxes_max"));
    json_array_foreach(json_object_get(status, "registries"), i, item) {
        json_array_foreach(json_object_get(item, "urls"), j, url) {
            print_label("registry");
            printf("%s %s\n", json_text(item, "name"), json_string_value(url));
        }
    }
    json_array_foreach(json_object_get(status, "processes"), i, item) {
        print_label(json_text(item, "role"));
        if (json_count(item, "pid") > 0)
            printf("process %" PRIu64, json_count(item, "pid"));
        else
            print_text(stdout, COLOUR_WARNING, 0, "restarting");
        putchar('\n');
    }
}

int command_status(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    int status = client_get(invocation, "/v1/status", &reply, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(reply);
    else if (status == 0)
        print_status(reply);
    return status;
}

int command_version(struct invocation *invocation, struct error *error)
{
    (void)error;
    puts(option_value(invocation, OPTION_JSON) ? "{\"version\":\"" POSTERN_VERSION "\"}"
                                               : "postern " POSTERN_VERSION);
    return 0;
}
