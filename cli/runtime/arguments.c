#include "cli/runtime/arguments.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

#define POLICY_FLAGS (TAKES_POLICY & ~TAKES(NAME))
#define OWN_FLAGS (POLICY_FLAGS | TAKES(STATE_DIR) | TAKES(CONFIG))
#define DEFAULT_PROGRAM "runc"

/* The flags that engines give a runtime with the value in the next word. */
#define FLAGS_WITH_VALUE "--root --log --log-format --log-level --criu --rootless --cgroup-manager"
/* runc's `run` and `restore` are left out: they give no chance to attach before the start. */
#define COMMANDS                                                                                   \
    "create start exec delete state kill pause resume ps events update list checkpoint features"

/* Returns the value if `words` start with "FLAG VALUE" or "FLAG=VALUE". */
static const char *value_at(const char *const *words, const char *flag)
{
    struct slice rest = slice_of(words[0]);

    if (slice_is(rest, flag))
        return words[1];
    return slice_strip_prefix(&rest, flag) && slice_starts_with(rest, "=") ? rest.data + 1 : NULL;
}

static const char *find_value(const char *const *words, const char *flag)
{
    for (; *words; words++)
        if (value_at(words, flag))
            return value_at(words, flag);
    return NULL;
}

static int find_program(const char *name, char path[PATH_MAX], struct error *error)
{
    if (name[0] == '/' ? text_copy(path, PATH_MAX, slice_of(name))
                       : file_find_program(name, path, PATH_MAX) == 0)
        return 0;
    return FAIL(error, -ENOENT, "cannot find the runtime %s; give its absolute path as --runtime",
                name);
}

/* Divides `words` between Postern and the wrapped runtime. Returns that runtime's name. */
static const char *divide_words(char **words, struct runtime_arguments *arguments)
{
    char **own = arguments->own_words;
    const char *program = DEFAULT_PROGRAM, **next = arguments->words;

    *next++ = arguments->program;
    while (*words && words[0][0] == '-') {
        const char *named = value_at((const char *const *)words, "--runtime");
        size_t count = options_count_words(words, OWN_FLAGS);

        if (named) {
            program = named;
            words += named == words[1] ? 2 : 1;
        } else if (count > 0) {
            while (count-- > 0)
                *own++ = *words++;
        } else {
            if (words[1] && slice_is_among(slice_of(*words), FLAGS_WITH_VALUE))
                *next++ = *words++;
            *next++ = *words++;
        }
    }
    arguments->command_at = (size_t)(next - arguments->words);
    while (*words)
        arguments->id = *next++ = *words++;
    return program;
}

static int check_command(const struct runtime_arguments *arguments, struct error *error)
{
    const char *command = arguments->words[arguments->command_at];

    if (!command || slice_is_among(slice_of(command), COMMANDS))
        return 0;
    if (slice_is_among(slice_of(command), "run restore"))
        return FAIL(error, -EINVAL,
                    "'%s' would start the container before it is attached; use create and start",
                    command);
    if (arguments->command_at > 1)
        return FAIL(error, -EINVAL,
                    "'%s' is not a runtime's command; check the flag %s before it, and write the "
                    "wrapped runtime's flags as --FLAG=VALUE",
                    command, arguments->words[arguments->command_at - 1]);
    return FAIL(error, -EINVAL, "'%s' is not a runtime's command", command);
}

int runtime_arguments_parse(char **words, struct runtime_arguments *arguments, struct error *error)
{
    size_t count = 0;

    while (words[count])
        count++;

    arguments->log = find_value((const char *const *)words, "--log");
    arguments->words = calloc(count + 2, sizeof(*arguments->words));
    arguments->own_words = calloc(count + 1, sizeof(*arguments->own_words));
    if (!arguments->words || !arguments->own_words)
        return FAIL_MEMORY(error);

    const char *program = divide_words(words, arguments);
    int status = options_parse(arguments->own_words, OWN_FLAGS, 0, &arguments->invocation, error);

    arguments->invocation.without_gateway = WAIT_IF_STARTING;
    if (status == 0)
        status = check_command(arguments, error);
    return status < 0 ? status : find_program(program, arguments->program, error);
}

void runtime_arguments_free(struct runtime_arguments *arguments)
{
    options_free(&arguments->invocation);
    free(arguments->own_words);
    free(arguments->words);
}

const char *runtime_arguments_value(const struct runtime_arguments *arguments, const char *flag)
{
    return find_value(arguments->words + arguments->command_at, flag);
}
