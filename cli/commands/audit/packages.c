/* `postern packages`: lists what a sandbox downloaded. */
#include <inttypes.h>

#include "cli/api/client.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/formats/units.h"

static void print_items(const json_t *items, const char *heading, const char *key,
                        const char *second_heading, const char *second_key)
{
    CLEANUP(json_release)
    json_t *rows = json_pack("[[ssss]]", heading, second_heading, "SIZE", "TIME");
    const json_t *item;
    size_t i;

    json_array_foreach(items, i, item)
        json_array_append_new(rows,
                              json_pack("[ssso]", json_text(item, key), json_text(item, second_key),
                                        units_format_size(json_count(item, "size")).text,
                                        format_time(item, "time")));
    print_table(rows);
}

int command_packages(struct invocation *invocation, struct error *error)
{
    const bool as_sbom = option_value(invocation, OPTION_SBOM);
    const struct api_target target = client_sandbox_target(
        invocation->operands[0], as_sbom ? "/packages?format=cyclonedx" : "/packages");
    CLEANUP(json_release) json_t *reply = NULL;
    int status = client_get(invocation, target.text, &reply, error);

    if (status < 0)
        return status;
    if (as_sbom || option_value(invocation, OPTION_JSON)) {
        print_json(reply);
        return 0;
    }
    print_items(json_object_get(reply, "packages"), "PACKAGE", "purl", "REGISTRY", "registry");
    if (json_array_size(json_object_get(reply, "downloads")) > 0) {
        putchar('\n');
        print_items(json_object_get(reply, "downloads"), "DOWNLOAD", "url", "KIND", "kind");
    }
    if (json_count(reply, "omitted") > 0)
        printf("\n%" PRIu64 " more are only in the log.\n", json_count(reply, "omitted"));
    return 0;
}
