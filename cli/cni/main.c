#include <unistd.h>

#include "cli/cni/plugin.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define CONFIG_SIZE_MAX (16 * MIB)

static const char *const versions[] = {"0.3.1", "0.4.0", "1.0.0", "1.1.0"};

static const struct command {
    const char *name;
    plugin_command *run;
    size_t since; /* among the versions */
    const char *variables;
} commands[] = {
    {"ADD", plugin_add, 0, "CNI_CONTAINERID CNI_IFNAME CNI_NETNS"},
    {"DEL", plugin_delete, 0, "CNI_CONTAINERID CNI_IFNAME"},
    {"CHECK", plugin_check, 1, "CNI_CONTAINERID CNI_IFNAME CNI_NETNS"},
    {"GC", plugin_collect, 3, ""},
    {"STATUS", plugin_report_status, 3, ""},
};

#define REFUSE(plugin, cni_code, error, ...)                                                       \
    ((plugin)->code = (cni_code), FAIL(error, -EINVAL, __VA_ARGS__))

static int run_command(struct plugin *plugin, const struct command *command, struct error *error)
{
    const char *version = json_text(plugin->config, "cniVersion");
    bool is_supported = false;
    char name[32];

    for (size_t i = command->since; i < ARRAY_SIZE(versions); i++)
        is_supported |= strcmp(version, versions[i]) == 0;
    if (!is_supported)
        return REFUSE(plugin, CNI_BAD_VERSION, error,
                      "%s takes a cniVersion from %s to %s, not '%.20s'", command->name,
                      versions[command->since], versions[ARRAY_SIZE(versions) - 1], version);
    for (struct slice rest = slice_of(command->variables), word; slice_next_word(&rest, &word);)
        if (TEXT_COPY(name, word) && slice_of(getenv(name)).size == 0)
            return REFUSE(plugin, CNI_BAD_VARIABLE, error, "%s is not set", name);
    if (!json_text(plugin->config, "name")[0])
        return FAIL(error, -EINVAL, "the network's config has no name");
    if (json_text(plugin->config, "state_dir")[0])
        plugin->invocation.state_directory = json_text(plugin->config, "state_dir");
    plugin->invocation.without_gateway = FAILS;
    plugin->container = getenv("CNI_CONTAINERID");
    plugin->interface = getenv("CNI_IFNAME");
    plugin->netns = getenv("CNI_NETNS");
    return command->run(plugin, error);
}

static int run(struct plugin *plugin, const char *name, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(CONFIG_SIZE_MAX);
    json_error_t fault = {.text = "it cannot be read"};

    if (fd_read_all(STDIN_FILENO, &text) == 0)
        plugin->config = json_parse(buffer_slice(&text), &fault);
    if (strcmp(name, "VERSION") == 0) {
        plugin->result = json_pack("{ss s[ssss]}", "cniVersion", versions[3], "supportedVersions",
                                   versions[0], versions[1], versions[2], versions[3]);
        json_object_set(plugin->result, "cniVersion",
                        json_object_get(plugin->config, "cniVersion"));
        return 0;
    }
    if (!plugin->config)
        return REFUSE(plugin, CNI_BAD_JSON, error, "the network's config is not JSON: %s",
                      fault.text);
    if (options_parse((char *[]){NULL}, 0, false, &plugin->invocation, error) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return run_command(plugin, &commands[i], error);
    return REFUSE(plugin, CNI_BAD_VARIABLE, error,
                  "CNI_COMMAND is not one of ADD, DEL, CHECK, GC, STATUS and VERSION");
}

int main(void)
{
    static struct plugin plugin;
    const char *command = getenv("CNI_COMMAND");
    char message[sizeof(struct error)];
    struct error error;

    if (!command) {
        fputs("postern-cni " POSTERN_VERSION
              ": a CNI plugin, which a container runtime runs; see docs/attaching.md\n",
              stderr);
        return EXIT_FAILURE;
    }

    int status = run(&plugin, command, &error);
    if (status < 0) {
        const char *version = json_text(plugin.config, "cniVersion");
        enum cni_code usual = status == -EINVAL     ? CNI_BAD_CONFIG
                              : status == -ENOTCONN ? CNI_TRY_LATER
                                                    : CNI_FAILED;
        text_copy_printable(message, sizeof(message), slice_of(error.text));
        plugin.result =
            json_pack("{ss si ss+}", "cniVersion", version[0] ? version : versions[3], "code",
                      plugin.code ? plugin.code : usual, "msg", "postern: ", message);
    }
    if (plugin.result)
        print_json(plugin.result);
    return status < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
