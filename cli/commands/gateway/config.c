/* `postern config check`. */
#include <stdio.h>
#include <unistd.h>

#include "cli/base/local_config.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"

int command_config_check(struct invocation *invocation, struct error *error)
{
    const char *path = invocation->config ? invocation->config : CONFIG_DEFAULT_PATH;
    const struct settings *settings;
    static struct listener_keys keys; /* too large for the stack */

    if (local_config_read_settings(invocation, &settings, error) < 0)
        return -EINVAL;

    /* A caller who may not read the private keys can still check the rest. */
    const int status = key_files_read(&settings->config, &keys, error);
    explicit_bzero(&keys, sizeof(keys));
    if (status < 0 && status != -EACCES)
        return -EINVAL;

    const bool exists = access(path, F_OK) == 0;
    CLEANUP(json_release)
    json_t *result = json_pack("{sb ss?}", "valid", true, "file", exists ? path : NULL);
    if (option_value(invocation, OPTION_JSON))
        print_json(result);
    else
        printf(exists ? "%s is valid\n" : "there is no %s, so the defaults hold\n", path);
    return 0;
}
