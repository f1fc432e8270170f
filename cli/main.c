#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/base/interrupt.h"
#include "cli/commands/commands.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

static void print_commands(FILE *to, struct slice group)
{
    fprintf(to, "usage: postern COMMAND [FLAGS]\n\n");
    for (const struct command *each = commands; each->name; each++) {
        char usage[64];
        TEXT_FORMAT(usage, "%s %s", each->name, each->operands);
        if (slice_equal(slice_head(slice_of(each->name), group.size), group))
            fprintf(to, "  %-32s %s\n", usage, each->summary);
    }
    fprintf(to, "\n'postern COMMAND --help' lists a command's flags. To begin:\n\n"
                "  sudo postern run --allow example.com -- curl https://example.com\n");
}

static void print_help(const struct command *command)
{
    printf("usage: postern %s [FLAGS] %s\n\n%c%s.\n\n", command->name, command->operands,
           command->summary[0] - 'a' + 'A', command->summary + 1);
    options_print_help(command->flags);
    if (command->flags)
        putchar('\n');
    options_print_help(TAKES_ALWAYS);
}

/* The place of the first word that is not one of the flags which every command takes. */
static char **find_word(char **words)
{
    for (size_t span; (span = options_span_global(words)) > 0;)
        words += span;
    return words;
}

/* Removes that word, and returns it. */
static char *take_word(char **words)
{
    char **place = find_word(words);
    char *word = *place;

    for (; *place; place++)
        place[0] = place[1];
    return word;
}

static bool is_group(const char *word)
{
    struct slice group;

    for (size_t i = 0; commands[i].name; i++)
        if (slice_cut(slice_of(commands[i].name), ' ', &group, NULL) && slice_is(group, word))
            return true;
    return false;
}

static bool asks_for_help(char **words)
{
    for (; *words; words++)
        if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            return true;
    return false;
}

/* For a first word that is no command. Returns the exit status. */
static int guide(const char *first, const char *whole, bool asked)
{
    struct suggestion suggestion = {.typed = slice_of(whole)};
    struct slice group = {0};

    for (size_t i = 0; commands[i].name; i++) {
        suggestion_offer(&suggestion, commands[i].name);
        if (slice_cut(slice_of(commands[i].name), ' ', &group, NULL) && slice_is(group, first) &&
            strcmp(first, whole) == 0) {
            print_commands(asked ? stdout : stderr, group);
            return asked ? 0 : EXIT_BAD_INPUT;
        }
    }
    if (!first[0])
        print_commands(asked ? stdout : stderr, SLICE(""));
    else if (suggestion.best)
        log_line("unknown command '%s'; did you mean '%s'?", whole, suggestion.best);
    else
        log_line("unknown command '%s'; 'postern --help' lists them", whole);
    return asked && !first[0] ? 0 : EXIT_BAD_INPUT;
}

static int check_operands(const struct command *command, const struct invocation *invocation,
                          struct error *error)
{
    if (invocation->operand_count > command->most)
        return FAIL(error, -EINVAL, "'%s' does not belong here; see: postern %s --help",
                    invocation->operands[command->most], command->name);
    if (invocation->operand_count < command->least)
        return FAIL(error, -EINVAL, "usage: postern %s [FLAGS] %s", command->name,
                    command->operands);
    return 0;
}

static int run(const struct command *command, char **words, bool asked_for_help)
{
    CLEANUP(options_free) struct invocation invocation = {0};
    bool runs_command = command->most == REST_IS_COMMAND;
    struct error error;
    int status = options_parse(words, command->flags, runs_command ? command->least : 0,
                               &invocation, &error);

    invocation.without_gateway = command->without_gateway;
    if (status == 0 && (asked_for_help || option_value(&invocation, OPTION_HELP)))
        print_help(command);
    else if (status == 0 && (status = check_operands(command, &invocation, &error)) == 0)
        status = command->function(&invocation, &error);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL_ERRNO(&error, "cannot write the output");
    if (status < 0)
        log_line("%s", error.text);
    interrupt_obey();
    if (status >= 0)
        return status;
    return runs_command ? EXIT_OWN_FAILURE : status == -EINVAL ? EXIT_BAD_INPUT : EXIT_FAILURE;
}

/* Or a socket that is opened later would be taken for one of them. */
static void open_standard_descriptors(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    close(fd);
}

int main(int argc, char **argv)
{
    char **words = argv + MIN(argc, 1);
    const char *first = take_word(words);
    bool helps = first && strcmp(first, "help") == 0;
    char whole[128];

    open_standard_descriptors();
    setvbuf(stderr, NULL, _IOLBF, 0);
    if (helps)
        first = take_word(words);
    first = !first ? "" : strcmp(first, "--version") == 0 ? "version" : first;

    const char *second = *find_word(words);
    TEXT_FORMAT(whole, "%s%s%s", first, second ? " " : "", second ? second : "");
    if (second && command_find(first, second)) {
        take_word(words);
        return run(command_find(first, second), words, helps);
    }
    if (command_find(first, NULL))
        return run(command_find(first, NULL), words, helps);

    return guide(first, is_group(first) ? whole : first, helps || asks_for_help(words));
}
