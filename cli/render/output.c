#include "cli/render/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/formats/units.h"

enum {
    COLUMNS_MAX = 12
};

static bool supports_colour(FILE *to)
{
    const char *no_color = getenv("NO_COLOR");
    return !(no_color && no_color[0]) && !slice_is(slice_of(getenv("TERM")), "dumb") &&
           isatty(fileno(to));
}

void print_text(FILE *to, enum text_colour colour, size_t width, const char *text)
{
    static const char *const codes[] = {"", "32", "31", "33", "2"};
    bool coloured = colour != COLOUR_NONE && supports_colour(to);
    char printable[4 * KIB];

    text_copy_printable(printable, sizeof(printable), slice_of(text));
    if (coloured)
        fprintf(to, "\033[%sm", codes[colour]);
    fprintf(to, "%-*s%s", (int)width, printable, coloured ? "\033[0m" : "");
}

/* Escapes non-ASCII text on a terminal, because a guest can put control characters in a string. */
void print_json(const json_t *value)
{
    const size_t layout = isatty(STDOUT_FILENO) ? JSON_INDENT(2) | JSON_ENSURE_ASCII : JSON_COMPACT;

    json_dumpf(value, stdout, layout | JSON_REAL_PRECISION(12));
    putchar('\n');
}

void format_sizes(json_t *object, const char *keys)
{
    for (struct slice rest = slice_of(keys), key; slice_next_word(&rest, &key);) {
        const json_t *value = json_object_getn(object, key.data, key.size);
        if (json_is_integer(value))
            json_object_setn_new(
                object, key.data, key.size,
                json_string(units_format_size((uint64_t)json_integer_value(value)).text));
    }
}

void format_numbers(json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach(object, key, value)
        if (json_is_number(value))
            json_object_iter_set_new(object, json_object_key_to_iter(key),
                                     json_sprintf("%.12g", json_number_value(value)));
}

json_t *format_time(const json_t *object, const char *key)
{
    return json_sprintf("%.19sZ", json_text(object, key));
}

void print_members(const json_t *object, const char *keys)
{
    char key[80];

    for (struct slice rest = slice_of(keys), word; slice_next_word(&rest, &word);) {
        TEXT_COPY(key, word);
        if (!json_is_string(json_object_get(object, key)))
            continue;
        print_text(stdout, COLOUR_FAINT, MAX(13U, word.size + 1), key);
        print_text(stdout, COLOUR_NONE, 0, json_text(object, key));
        putchar('\n');
    }
}

void print_table(const json_t *rows)
{
    size_t widths[COLUMNS_MAX] = {0}, line, column;
    const json_t *row, *cell;

    json_array_foreach(rows, line, row) {
        INVARIANT(json_array_size(row) <= COLUMNS_MAX);
        json_array_foreach(row, column, cell)
            widths[column] = MAX(widths[column], json_string_length(cell) + 2);
    }
    json_array_foreach(rows, line, row) {
        json_array_foreach(row, column, cell)
            print_text(stdout, line == 0 ? COLOUR_FAINT : COLOUR_NONE,
                       column + 1 < json_array_size(row) ? widths[column] : 0,
                       json_string_value(cell));
        putchar('\n');
    }
}

void print_columns(const json_t *objects, const char *keys)
{
    CLEANUP(json_release) json_t *rows = json_array();

    for (size_t line = 0; line <= json_array_size(objects); line++) {
        json_t *row = json_array();
        char key[32];
        for (struct slice rest = slice_of(keys), word; slice_next_word(&rest, &word);) {
            TEXT_COPY(key, word);
            for (char *letter = key; line == 0 && *letter; letter++)
                *letter = (char)(*letter - 'a' + 'A');

            const char *text = line == 0 ? key : json_text(json_array_get(objects, line - 1), key);
            json_array_append_new(row, json_string(text[0] ? text : "-"));
        }
        json_array_append_new(rows, row);
    }
    print_table(rows);
}

void print_note(const char *text)
{
    fputs("postern: ", stderr);
    print_text(stderr, COLOUR_NONE, 0, text);
    fputc('\n', stderr);
}

void print_warnings(const json_t *warnings)
{
    const json_t *warning;
    size_t i;

    json_array_foreach(warnings, i, warning)
        log_line("warning: %s", json_string_value(warning));
}

void print_progress(const char *text)
{
    struct winsize size = {0};
    char line[256];

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_col < 2) {
        print_text(stderr, COLOUR_NONE, 0, text);
        fputs(text[0] ? "\n" : "", stderr);
        return;
    }
    text_copy_printable(line, MIN(sizeof(line), size.ws_col), slice_of(text));
    fputs("\r\033[K", stderr);
    print_text(stderr, COLOUR_FAINT, 0, line);
    fflush(stderr);
}
