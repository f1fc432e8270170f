/*
 * The config, and each file of the host's own tools. The first byte chooses one of `host_files`, or
 * from a space upwards the config. Any text is also read as a client's file, and as findings.
 */
#include <unistd.h>

#include "lib/config/host/clients.h"
#include "lib/config/host/load.h"
#include "lib/package/client/client.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static const char *const host_files[] = {
    "etc/resolv.conf",
    "etc/apt/sources.list",
};

static void check_registries(const struct registries *registries)
{
    struct url url;

    INVARIANT(registries->count <= REGISTRIES_MAX);
    for (size_t i = 0; i < registries->count; i++)
        for (size_t j = 0; j < registries->all[i].root_count; j++)
            INVARIANT(url_parse(slice_of(registries->all[i].roots[j].url), &url) == 0);
}

static void read_as_client_files(struct slice text, struct registries *registries)
{
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        const struct package_client *client = package_client_for(ecosystem);
        CLEANUP(buffer_free) struct buffer url = BUFFER_UP_TO(KIB);
        if (client->find_registry_url)
            client->find_registry_url(text, &url);
        for (const struct client_default *place = client->defaults; place && place->files; place++)
            package_client_find_default(place, text, &url);
    }
    clients_add_findings(text, FOUND_ON_HOST, NULL, registries);
    clients_add_public_registries(registries);
    clients_add_public_names(registries);
}

static void fuzz_one(struct slice input)
{
    static struct config config;
    const size_t choice = input.size > 0 ? (uint8_t)input.data[0] : 0;
    const struct slice text = slice_skip(input, 1);
    const char *file = choice < ARRAY_SIZE(host_files) ? host_files[choice] : NULL;
    struct error error = {0};
    char source[PATH_MAX];

    /* It opens the files that it names, and some of the machine's would make it wait. */
    if (slice_contains(text, "/dev") || slice_contains(text, "/proc"))
        return;
    scratch_put("file", SLICE("user:password\n"));
    TEXT_FORMAT(source, "%s/postern.yaml", scratch_path());
    if (config_parse(choice < ' ' ? SLICE("") : text, source, &config, &error) < 0) {
        INVARIANT(error.text[0]);
        return;
    }
    if (file) {
        scratch_put(file, text);
        config_fill_from_host(scratch_path(), &config);
        unlinkat(scratch_directory(), file, 0);
    }
    read_as_client_files(text, &config.registries);
    check_registries(&config.registries);
}
