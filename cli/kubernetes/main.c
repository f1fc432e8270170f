/* postern-kubernetes: the commands that the Helm chart's containers run. */
#include <stdio.h>
#include <string.h>

#include "cli/kubernetes/commands.h"
#include "lib/base/log.h"

static const struct {
    const char *name;
    chart_command *run;
    int operand_count;
    const char *operands;
} commands[] = {
    {"node", run_node, 4, "STATE_DIR CNI_BIN_DIR CNI_CONFIG_DIR STATUS_DIR"},
    {"probe", run_probe, 1, "FILE"},
    {"metrics", run_metrics, 3, "ADDRESS PORT FILE"},
    {"admission", run_admission, 5, "PORT CONFIG ADDITIONS CERTIFICATE KEY"},
    {"trust", run_trust, 1, "DIRECTORY"},
    {"uninstall", run_uninstall, 0, ""},
};

int main(int count, char **arguments)
{
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (count != commands[i].operand_count + 2 || strcmp(arguments[1], commands[i].name) != 0)
            continue;
        if (commands[i].run(arguments + 2, &error) >= 0)
            return EXIT_SUCCESS;
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    fputs("postern-kubernetes " POSTERN_VERSION ", which the Helm chart runs; see docs/helm.md\n",
          stderr);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        fprintf(stderr, "  %s %s\n", commands[i].name, commands[i].operands);
    return 2;
}
