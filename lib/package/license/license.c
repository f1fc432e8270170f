#include "lib/package/license/license.h"

#include "lib/base/text.h"
#include "lib/formats/glob.h"
#include "lib/package/license/names.h"
#include "lib/package/license/spdx_ids.h"

enum {
    ID_MAX = 80,
    DEPTH_MAX = 16,
};

struct license_id {
    char text[ID_MAX];
};

static struct license_id normalise(struct slice id)
{
    struct license_id lower;
    struct slice text;

    TEXT_COPY(lower.text, id);
    for (char *c = lower.text; *c; c++)
        *c = ascii_lower(*c);
    text = slice_of(lower.text);
    if (slice_strip_suffix(&text, "-only") || slice_strip_suffix(&text, "-or-later") ||
        slice_strip_suffix(&text, "+"))
        lower.text[text.size] = '\0';
    return lower;
}

/* A deprecated identifier such as GPL-2.0-with-GCC-exception also matches as its licence does. */
bool license_matches(struct slice pattern, struct slice id)
{
    const struct license_id wanted = normalise(pattern), given = normalise(id);
    const char *exception = strstr(given.text, "-with-");

    return glob_matches(slice_of(wanted.text), slice_of(given.text)) ||
           (exception && slice_ends_with(slice_of(exception), "-exception") &&
            glob_matches(slice_of(wanted.text),
                         (struct slice){given.text, (size_t)(exception - given.text)}));
}

static bool is_custom(struct slice id)
{
    return slice_strip_prefix_nocase(&id, "LicenseRef-") && id.size > 0;
}

/* This runs for every version in an index, so it reads only the lines with the right letter. */
static bool is_known(struct slice id)
{
    const char *const *line = spdx_id_lines;

    slice_strip_suffix(&id, "+");
    if (id.size == 0)
        return false;
    while (line[1] && ascii_lower(line[1][0]) < ascii_lower(id.data[0]))
        line++;
    for (; *line && ascii_lower(line[0][0]) <= ascii_lower(id.data[0]); line++)
        for (struct slice rest = slice_of(*line), word; slice_next(&rest, ' ', &word);)
            if (slice_equal_nocase(word, id))
                return true;
    return is_custom(id);
}

int license_check_pattern(struct slice pattern, struct error *error)
{
    const bool is_word = pattern.size < ID_MAX && slice_is_alphanumeric_or(pattern, ".-+*");
    char storage[LICENSE_TEXT_MAX];
    struct buffer meant = BUFFER_IN(storage);

    if (pattern.size > 1 && strcmp(normalise(pattern).text, "*") == 0)
        return FAIL(error, -EINVAL, "'%.*s' would match every licence, since its ending is ignored",
                    SLICE_ARGS(slice_head(pattern, ID_MAX)));
    if (is_word && is_custom(pattern))
        return 0;
    for (const char *const *line = spdx_id_lines; is_word && *line; line++)
        for (struct slice rest = slice_of(*line), word; slice_next(&rest, ' ', &word);)
            if (license_matches(pattern, word))
                return 0;
    license_translate_name(pattern, &meant);

    struct slice example = buffer_slice(&meant);
    slice_cut(example, ' ', &example, NULL);
    if (example.size == 0 || slice_is(example, LICENSE_NOT_UNDERSTOOD))
        example = SLICE("MIT or GPL-3.0-only");
    return FAIL(error, -EINVAL, "'%.*s' is not an SPDX identifier, such as %.*s",
                SLICE_ARGS(slice_head(pattern, ID_MAX)), SLICE_ARGS(example));
}

struct expression_reader {
    struct slice rest, token;
    license_judge *judge;
    void *context;
    bool is_malformed;
};

static void next_token(struct expression_reader *reader)
{
    size_t size = 0;

    reader->rest = slice_trim(reader->rest);
    while (size < reader->rest.size && !strchr(" \t\r\n()/,;", reader->rest.data[size]))
        size++;
    reader->token = slice_head(reader->rest, MAX(size, (size_t)1));
    reader->rest = slice_skip(reader->rest, reader->token.size);
}

static bool accept_token(struct expression_reader *reader, const char *token)
{
    const bool is_next = slice_is_nocase(reader->token, token);

    if (is_next)
        next_token(reader);
    return is_next;
}

static bool is_operator(struct slice token)
{
    return slice_is_nocase(token, "AND") || slice_is_nocase(token, "OR") ||
           slice_is_nocase(token, "WITH");
}

static enum license_standing read_alternatives(struct expression_reader *reader, unsigned depth);

/* SPDX's exceptions only grant more. Other additions, such as the Commons Clause, may restrict. */
static bool is_exception(struct slice id)
{
    const struct license_id lower = normalise(id);
    return strstr(lower.text, "exception") || slice_ends_with(slice_of(lower.text), "-note");
}

static enum license_standing read_operand(struct expression_reader *reader, unsigned depth)
{
    enum license_standing standing = LICENSE_UNKNOWN;

    if (depth < DEPTH_MAX && accept_token(reader, "(")) {
        standing = read_alternatives(reader, depth + 1);
        reader->is_malformed |= !accept_token(reader, ")");
        return standing;
    }
    if (is_known(reader->token))
        standing = reader->judge(reader->context, reader->token);
    reader->is_malformed |= reader->token.size == 0 || is_operator(reader->token) ||
                            !slice_is_alphanumeric_or(reader->token, ".-+");
    next_token(reader);
    if (!accept_token(reader, "WITH"))
        return standing;
    if (!is_exception(reader->token))
        standing = MIN(standing, LICENSE_UNKNOWN);
    reader->is_malformed |=
        reader->token.size == 0 || !slice_is_alphanumeric_or(reader->token, ".-+");
    next_token(reader);
    return standing;
}

/* A list does not say whether the user may choose, so all of its licences count. */
static enum license_standing read_conjunction(struct expression_reader *reader, unsigned depth)
{
    enum license_standing worst = read_operand(reader, depth);

    while (accept_token(reader, "AND") || accept_token(reader, ",") || accept_token(reader, ";")) {
        const enum license_standing next = read_operand(reader, depth);
        worst = MIN(worst, next);
    }
    return worst;
}

/* Older crates write "/" for OR. */
static enum license_standing read_alternatives(struct expression_reader *reader, unsigned depth)
{
    enum license_standing best = read_conjunction(reader, depth);

    while (accept_token(reader, "OR") || accept_token(reader, "/")) {
        const enum license_standing next = read_conjunction(reader, depth);
        best = MAX(best, next);
    }
    return best;
}

static enum license_standing read_expression(struct expression_reader *reader, unsigned depth)
{
    next_token(reader);

    const enum license_standing standing = read_alternatives(reader, depth);
    reader->is_malformed |= reader->token.size > 0;
    return reader->is_malformed ? MIN(standing, LICENSE_UNKNOWN) : standing;
}

enum license_standing license_evaluate(struct slice expression, license_judge *judge, void *context)
{
    return read_expression(
        &(struct expression_reader){expression, .judge = judge, .context = context}, 0);
}

static enum license_standing accept_any(void *context, struct slice id)
{
    (void)context, (void)id;
    return LICENSE_ACCEPTED;
}

/* This starts one level down, because the text will be put in parentheses. */
static bool is_expression(struct slice text)
{
    struct expression_reader reader = {text, .judge = accept_any};

    if (text.size > LICENSE_TEXT_MAX)
        return false;
    read_expression(&reader, 1);
    return !reader.is_malformed;
}

static void add_grouped(struct buffer *out, struct slice expression)
{
    const bool is_compound = slice_contains(expression, " ");
    buffer_format(out, is_compound ? "(%.*s)" : "%.*s", SLICE_ARGS(expression));
}

static void add_translated(struct buffer *out, struct slice name)
{
    char storage[LICENSE_TEXT_MAX];
    struct buffer translated = BUFFER_IN(storage);

    license_translate_name(name, &translated);
    add_grouped(out, buffer_slice(&translated));
    out->failed |= translated.failed;
}

/* Copies an expression in SPDX's own syntax, and translates words such as "GPLv3". */
static void rewrite_expression(struct slice text, struct buffer *out)
{
    struct expression_reader reader = {.rest = text};
    struct slice previous = SLICE("(");

    for (next_token(&reader); reader.token.size > 0; next_token(&reader)) {
        const struct slice token = reader.token;
        if (!slice_is(previous, "(") && !slice_is(token, ")"))
            buffer_add_text(out, " ");
        if (slice_is_among(token, "/ , ;"))
            buffer_add_text(out, slice_is(token, "/") ? "OR" : "AND");
        else if (slice_is_among(token, "( )") || is_operator(token) || is_known(token) ||
                 slice_is_nocase(previous, "WITH"))
            buffer_add(out, token);
        else
            add_translated(out, token);
        previous = token;
    }
}

void license_append(struct buffer *expression, const char *conjunction, struct slice text)
{
    char storage[LICENSE_TEXT_MAX - 2]; /* which leaves room for parentheses */
    struct buffer stated = BUFFER_IN(storage);

    text = slice_trim(text);
    if (text.size == 0)
        return;
    if (is_expression(text))
        rewrite_expression(text, &stated);
    /* "GPLv2 or later" and "Apache, 2.0" only look like expressions. */
    if (stated.failed || !is_expression(buffer_slice(&stated)) ||
        (slice_contains(buffer_slice(&stated), LICENSE_NOT_UNDERSTOOD) &&
         license_name_is_understood(text))) {
        stated = BUFFER_IN(storage);
        license_translate_name(text, &stated);
    }
    if (buffer_size(expression) > 0)
        buffer_format(expression, " %s ", conjunction);
    add_grouped(expression, stated.failed ? SLICE(LICENSE_NOT_UNDERSTOOD) : buffer_slice(&stated));
}
