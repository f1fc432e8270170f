/* `postern complete`: lists the possible next words of a command line, for shell completion. */
#include <stdio.h>

#include "cli/api/client.h"
#include "cli/base/local_config.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"

static void offer(struct slice typed, struct slice word)
{
    if (slice_equal(slice_head(word, typed.size), typed))
        printf("%.*s\n", SLICE_ARGS(word));
}

static void offer_commands(struct slice typed, const char *group)
{
    struct slice last = {0};

    for (const struct cli_command *each = commands; each->name; each++) {
        struct slice first = slice_of(each->name), second = {0};
        slice_cut(first, ' ', &first, &second);

        if (group && !slice_is(first, group))
            continue;

        const struct slice word = group ? second : first;
        if (word.size > 0 && !slice_equal(word, last))
            offer(typed, last = word);
    }
}

static void offer_flags(struct slice typed, option_set flags)
{
    char flag[40];

    for (enum cli_option option = 0; option < OPTION_COUNT; option++)
        if ((flags >> option & 1) && TEXT_FORMAT(flag, "--%s", option_name(option)))
            offer(typed, slice_of(flag));
}

static void offer_sandboxes(struct invocation *invocation, struct slice typed)
{
    CLEANUP(json_release) json_t *reply = NULL;
    const json_t *sandbox;
    size_t i;

    ignore_result(client_get(invocation, "/v1/sandboxes", &reply, &(struct error){0}));
    json_array_foreach(json_object_get(reply, "sandboxes"), i, sandbox)
        offer(typed, slice_of(json_text(sandbox, "name")));
}

static void offer_policies(const struct invocation *invocation, struct slice typed)
{
    const json_t *policies = NULL, *entry;
    const char *name;

    ignore_result(local_config_read_policies(invocation, &policies, &(struct error){0}));
    json_object_foreach((json_t *)policies, name, entry)
        offer(typed, slice_of(name));
}

static bool takes_sandbox(const struct cli_command *command)
{
    return slice_starts_with(slice_of(command->operands), "NAME") &&
           !slice_starts_with(slice_of(command->name), "image") &&
           !slice_starts_with(slice_of(command->name), "volume");
}

/* The operands are the words after `postern`. The last one is the word being typed. */
int command_complete(struct invocation *invocation, struct error *error)
{
    const char **words = invocation->operands;
    const size_t count = invocation->operand_count;
    const struct slice typed = slice_of(words[count - 1]);
    const char *previous = count > 1 ? words[count - 2] : "";
    const struct cli_command *command = count > 2 ? command_find(words[0], words[1]) : NULL;

    (void)error;
    for (size_t i = 0; i + 1 < count; i++)
        if (strcmp(words[i], "--") == 0)
            return 0;
    if (count <= 2)
        offer_commands(typed, count == 2 ? words[0] : NULL);
    if (!command && (count == 1 || !(command = command_find(words[0], NULL))))
        return 0;
    if (slice_starts_with(typed, "-"))
        offer_flags(typed, command->flags | TAKES_ALWAYS);
    else if (strcmp(previous, "--policy") == 0 ||
             (previous[0] != '-' && slice_starts_with(slice_of(command->operands), "POLICY")))
        offer_policies(invocation, typed);
    else if (strcmp(previous, "--sandbox") == 0 || (previous[0] != '-' && takes_sandbox(command)))
        offer_sandboxes(invocation, typed);
    return 0;
}
