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

bool license_matches(struct slice pattern, struct slice id)
{
    return glob_matches(slice_of(normalise(pattern).text), slice_of(normalise(id).text));
}

static bool is_custom(struct slice id)
{
    return slice_strip_prefix_nocase(&id, "LicenseRef-") && id.size > 0;
}

static bool is_known(struct slice id)
{
    slice_strip_suffix(&id, "+");
    for (const char *const *line = spdx_id_lines; *line; line++)
        for (struct slice rest = slice_of(*line), word; slice_next(&rest, ' ', &word);)
            if (slice_equal_nocase(word, id))
                return true;
    return is_custom(id);
}

int license_check_pattern(struct slice pattern, struct error *error)
{
    const bool is_word = pattern.size < ID_MAX && slice_is_alphanumeric_or(pattern, ".-+*");
    const char *meant = license_find_by_name(pattern);

    if (is_word && is_custom(pattern))
        return 0;
    for (const char *const *line = spdx_id_lines; is_word && *line; line++)
        for (struct slice rest = slice_of(*line), word; slice_next(&rest, ' ', &word);)
            if (license_matches(pattern, word))
                return 0;
    return FAIL(error, -EINVAL, "'%.*s' is not an SPDX identifier, such as %s",
                SLICE_ARGS(slice_head(pattern, ID_MAX)),
                meant && !strchr(meant, ' ') ? meant : "MIT or GPL-3.0-only");
}

struct expression_reader {
    struct slice rest, token;
    license_judge *judge;
    void *context;
    bool is_malformed, has_unknown_id;
};

static void next_token(struct expression_reader *reader)
{
    size_t size = 0;

    reader->rest = slice_trim(reader->rest);
    while (size < reader->rest.size && !strchr(" \t\r\n()/", reader->rest.data[size]))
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

static enum license_standing read_alternatives(struct expression_reader *reader, unsigned depth);

/* An exception only grants more, so ID WITH EXCEPTION is judged as ID. */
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
    else
        reader->has_unknown_id = true;
    next_token(reader);
    if (accept_token(reader, "WITH"))
        next_token(reader);
    return standing;
}

static enum license_standing read_conjunction(struct expression_reader *reader, unsigned depth)
{
    enum license_standing worst = read_operand(reader, depth);

    while (accept_token(reader, "AND")) {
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

static enum license_standing read_expression(struct expression_reader *reader)
{
    next_token(reader);

    const enum license_standing standing = read_alternatives(reader, 0);
    reader->is_malformed |= reader->token.size > 0;
    return reader->is_malformed ? LICENSE_UNKNOWN : standing;
}

enum license_standing license_evaluate(struct slice expression, license_judge *judge, void *context)
{
    return read_expression(
        &(struct expression_reader){expression, .judge = judge, .context = context});
}

static enum license_standing accept_any(void *context, struct slice id)
{
    (void)context, (void)id;
    return LICENSE_ACCEPTED;
}

void license_append(struct buffer *expression, const char *conjunction, struct slice text)
{
    struct expression_reader reader = {slice_head(text, LICENSE_TEXT_MAX), .judge = accept_any};

    text = slice_trim(text);
    if (text.size == 0)
        return;
    read_expression(&reader);
    if (reader.is_malformed || reader.has_unknown_id || text.size > LICENSE_TEXT_MAX ||
        !slice_is_alphanumeric_or(text, " .-+()/"))
        text = slice_of(license_find_by_name(text) ? license_find_by_name(text) : "NOASSERTION");

    const bool is_compound = slice_contains(text, " ") || slice_contains(text, "/");
    if (buffer_size(expression) > 0)
        buffer_format(expression, " %s ", conjunction);
    buffer_format(expression, is_compound ? "(%.*s)" : "%.*s", SLICE_ARGS(text));
}
