/* postern-cni, a CNI plugin: checks the runtime's request, runs it, and prints the result. */
#include <unistd.h>

#include "cli/cni/plugin.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define CONFIG_SIZE_MAX (16 * MIB)

static const char *const versions[] = {"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"};
#define NEWEST_VERSION versions[ARRAY_SIZE(versions) - 1]

static const struct cni_command {
    const char *name;
    cni_handler *run_plugin;
    size_t first_version; /* an index into `versions` */
    const char *required_variables;
} commands[] = {
    {"ADD", cni_add, 0, "CNI_CONTAINERID CNI_IFNAME CNI_NETNS"},
    {"DEL", cni_delete, 0, "CNI_CONTAINERID CNI_IFNAME"},
    {"CHECK", cni_check, 2, "CNI_CONTAINERID CNI_IFNAME CNI_NETNS"},
    {"GC", cni_collect, 4, ""},
    {"STATUS", cni_report_status, 4, ""},
};

#define FAIL_CNI(plugin, cni_code, error, ...)                                                     \
    ((plugin)->code = (cni_code), FAIL(error, -EINVAL, __VA_ARGS__))

static int run_command(struct cni_plugin *plugin, const struct cni_command *command,
                       struct error *error)
{
    const char *version = json_text(plugin->config, "cniVersion");
    bool is_supported = false;
    char name[32];

    for (size_t i = command->first_version; i < ARRAY_SIZE(versions); i++)
        is_supported |= strcmp(version, versions[i]) == 0;
    if (!is_supported)
        return FAIL_CNI(plugin, CNI_BAD_VERSION, error,
                        "%s takes a cniVersion from %s to %s, not '%.20s'", command->name,
                        versions[command->first_version], NEWEST_VERSION, version);
    for (struct slice rest = slice_of(command->required_variables), word;
         slice_next_word(&rest, &word);)
        if (TEXT_COPY(name, word) && slice_of(getenv(name)).size == 0)
            return FAIL_CNI(plugin, CNI_BAD_VARIABLE, error, "%s is not set", name);
    if (!json_text(plugin->config, "name")[0])
        return FAIL(error, -EINVAL, "the network's config has no name");
    if (json_text(plugin->config, "state_dir")[0])
        plugin->invocation.state_directory = json_text(plugin->config, "state_dir");
    plugin->invocation.without_gateway = DO_NOT_START;
    plugin->container = getenv("CNI_CONTAINERID");
    plugin->interface = getenv("CNI_IFNAME");
    plugin->netns = getenv("CNI_NETNS");
    return command->run_plugin(plugin, error);
}

static int run_plugin(struct cni_plugin *plugin, const char *name, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(CONFIG_SIZE_MAX);
    json_error_t json_error = {.text = "it cannot be read"};

    if (fd_read_all(STDIN_FILENO, &text) == 0)
        plugin->config = json_parse(buffer_slice(&text), &json_error);
    if (strcmp(name, "VERSION") == 0) {
        plugin->result = json_pack("{ss s[]}", "cniVersion", NEWEST_VERSION, "supportedVersions");
        for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
            json_array_append_new(json_object_get(plugin->result, "supportedVersions"),
                                  json_string(versions[i]));
        json_object_set(plugin->result, "cniVersion",
                        json_object_get(plugin->config, "cniVersion"));
        return 0;
    }
    if (!plugin->config)
        return FAIL_CNI(plugin, CNI_BAD_JSON, error, "the network's config is not JSON: %s",
                        json_error.text);
    if (options_parse((char *[]){NULL}, 0, false, &plugin->invocation, error) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return run_command(plugin, &commands[i], error);
    return FAIL_CNI(plugin, CNI_BAD_VARIABLE, error,
                    "CNI_COMMAND is not one of ADD, DEL, CHECK, GC, STATUS and VERSION");
}

static enum cni_code failure_code(const struct cni_plugin *plugin, int status)
{
    if (plugin->code)
        return plugin->code;
    if (status == -EINVAL)
        return CNI_BAD_CONFIG;
    return status == -ENOTCONN ? CNI_TRY_LATER : CNI_FAILED;
}

int main(void)
{
    static struct cni_plugin plugin;
    const char *command = getenv("CNI_COMMAND");
    char message[sizeof(struct error)];
    struct error error;

    if (!command) {
        fputs("postern-cni " POSTERN_VERSION
              ": a CNI plugin, which a container runtime runs; see docs/attaching.md\n",
              stderr);
        return EXIT_FAILURE;
    }

    int status = run_plugin(&plugin, command, &error);
    if (status < 0) {
        const char *version = json_text(plugin.config, "cniVersion");

        text_copy_printable(message, sizeof(message), slice_of(error.text));
        plugin.result =
            json_pack("{ss si ss+}", "cniVersion", version[0] ? version : NEWEST_VERSION, "code",
                      failure_code(&plugin, status), "msg", "postern: ", message);
    }
    if (plugin.result)
        print_json(plugin.result);
    return status < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
