/* The `postern` command: finds the subcommand, parses its flags, runs it, and reports an error. */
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
    for (const struct cli_command *each = commands; each->name; each++) {
        char usage[64];
        TEXT_FORMAT(usage, "%s %s", each->name, each->operands);
        if (slice_equal(slice_head(slice_of(each->name), group.size), group))
            fprintf(to, "  %-32s %s\n", usage, each->summary);
    }
    fprintf(to, "\n'postern COMMAND --help' lists a command's flags. To begin:\n\n"
                "  sudo postern run --allow example.com -- curl https://example.com\n");
}

static void print_help(const struct cli_command *command)
{
    printf("usage: postern %s [FLAGS] %s\n\n%c%s.\n\n", command->name, command->operands,
           command->summary[0] - 'a' + 'A', command->summary + 1);
    options_print_help(command->flags);
    if (command->flags)
        putchar('\n');
    options_print_help(TAKES_ALWAYS);
}

/* Returns the position of the first word that is not a global flag. */
static char **find_first_word(char **words)
{
    for (size_t span; (span = options_count_words(words, TAKES_ALWAYS)) > 0;)
        words += span;
    return words;
}

/* Removes the first word that is not a global flag, and returns it. */
static char *remove_first_word(char **words)
{
    char **position = find_first_word(words);
    char *word = *position;

    for (; *position; position++)
        position[0] = position[1];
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

/*
 * Prints a list of commands or a suggestion, when the words name no command. Returns the exit
 * status.
 */
static int print_command_hint(const char *first, const char *typed, bool wants_help)
{
    struct suggestion suggestion = {.typed = slice_of(typed)};
    struct slice group = {0};

    for (size_t i = 0; commands[i].name; i++) {
        suggestion_offer(&suggestion, commands[i].name);
        if (slice_cut(slice_of(commands[i].name), ' ', &group, NULL) && slice_is(group, first) &&
            strcmp(first, typed) == 0) {
            print_commands(wants_help ? stdout : stderr, group);
            return wants_help ? 0 : EXIT_BAD_INPUT;
        }
    }
    if (!first[0])
        print_commands(wants_help ? stdout : stderr, SLICE(""));
    else if (suggestion.best)
        log_line("unknown command '%s'; did you mean '%s'?", typed, suggestion.best);
    else
        log_line("unknown command '%s'; 'postern --help' lists them", typed);
    return wants_help && !first[0] ? 0 : EXIT_BAD_INPUT;
}

static int check_operands(const struct cli_command *command, const struct invocation *invocation,
                          struct error *error)
{
    if (invocation->operand_count > command->max_operands)
        return FAIL(error, -EINVAL, "'%s' does not belong here; see: postern %s --help",
                    invocation->operands[command->max_operands], command->name);
    if (invocation->operand_count < command->min_operands)
        return FAIL(error, -EINVAL, "usage: postern %s [FLAGS] %s", command->name,
                    command->operands);
    return 0;
}

static int run_command(const struct cli_command *command, char **words, bool asked_for_help)
{
    CLEANUP(options_free) struct invocation invocation = {0};
    bool runs_command = command->max_operands == REST_IS_COMMAND;
    struct error error;
    int status = options_parse(words, command->flags, runs_command ? command->min_operands : 0,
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
    interrupt_reraise();
    if (status >= 0)
        return status;
    if (runs_command)
        return EXIT_POSTERN_FAILED;
    return status == -EINVAL ? EXIT_BAD_INPUT : EXIT_FAILURE;
}

/* Opens /dev/null on any closed descriptor from 0 to 2, so that no socket gets such a number. */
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
    const char *first = remove_first_word(words);
    bool wants_help = first && strcmp(first, "help") == 0;
    char typed[128];

    open_standard_descriptors();
    setvbuf(stderr, NULL, _IOLBF, 0);
    if (wants_help)
        first = remove_first_word(words);
    if (!first)
        first = "";
    else if (strcmp(first, "--version") == 0)
        first = "version";

    const char *second = *find_first_word(words);
    TEXT_FORMAT(typed, "%s%s%s", first, second ? " " : "", second ? second : "");
    if (second && command_find(first, second)) {
        remove_first_word(words);
        return run_command(command_find(first, second), words, wants_help);
    }
    if (command_find(first, NULL))
        return run_command(command_find(first, NULL), words, wants_help);

    return print_command_hint(first, is_group(first) ? typed : first,
                              wants_help || asks_for_help(words));
}
