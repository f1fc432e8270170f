#include "control/redact.h"

#include <regex.h>

#include "lib/base/text.h"

#define MASK "[redacted]"
#define TEXT_MAX (4 * KIB)
/* So that a credential which the text is cut in the middle of is still known by its end. */
#define SEARCHED_MAX (2 * TEXT_MAX)
#define TELLING_NAME "(pass(word|wd|phrase)?|secret|token|api[-_]?key|access[-_]?key|credentials?)"
#define VALUE "(\"[^\"]*\"|'[^']*'|[^[:space:]&;\"'\x01]+)"

/* Words are searched with this between them, so that a value with spaces is known for one. */
#define JOINT '\x01'

/* What each hides is its last group. */
static const char *const usual_patterns[] = {
    "://[^/@[:space:]\x01:]*:([^/@[:space:]\x01]+)@",
    "(bearer|basic) +([[:alnum:]._~+/=-]{8,})",
    "(authorization|cookie|x-api-key): *([^\"'\x01]+)",
    "\x01-*[[:alnum:]_.-]*" TELLING_NAME "=([^\x01]+)",
    "\x01--[[:alnum:]-]*" TELLING_NAME "\x01([^\x01]+)",
    TELLING_NAME "[\"']?[=:] ?" VALUE,
    "--[[:alnum:]-]*" TELLING_NAME " +" VALUE,
    "[ \x01](-u|--user)[ \x01=][^ \x01:]+:" VALUE,
    "\\b(sk-[[:alnum:]_-]{16,}|gh[pousr]_[[:alnum:]]{16,}|github_pat_[[:alnum:]_]{16,}|"
    "glpat-[[:alnum:]_-]{16,}|xox[abprs]-[[:alnum:]-]{16,}|hf_[[:alnum:]]{16,}|"
    "npm_[[:alnum:]]{16,}|pypi-[[:alnum:]_-]{16,}|AKIA[[:alnum:]]{16})",
};

/* A pattern with no group hides all that it matches. */
static void mark(const regex_t *pattern, const char *text, bool *hidden)
{
    regmatch_t groups[16];
    const size_t last = MIN(pattern->re_nsub, ARRAY_SIZE(groups) - 1);

    for (size_t at = 0;
         text[at] && regexec(pattern, text + at, last + 1, groups, at ? REG_NOTBOL : 0) == 0;
         at += (size_t)MAX(groups[0].rm_eo, 1)) {
        const regmatch_t found = groups[groups[last].rm_so < 0 ? 0 : last];
        memset(hidden + at + found.rm_so, true, (size_t)(found.rm_eo - found.rm_so));
    }
}

static void mark_usual(const char *text, bool *hidden)
{
    static regex_t compiled[ARRAY_SIZE(usual_patterns)];
    static bool is_compiled;

    for (size_t i = 0; i < ARRAY_SIZE(compiled); i++) {
        INVARIANT(is_compiled ||
                  regcomp(&compiled[i], usual_patterns[i], REG_EXTENDED | REG_ICASE) == 0);
        mark(&compiled[i], text, hidden);
    }
    is_compiled = true;
}

/* The operator's patterns see spaces between the words. */
static void mark_configured(const struct config *config, const char *text, bool *hidden)
{
    char spaced[SEARCHED_MAX];
    regex_t compiled;

    TEXT_COPY(spaced, slice_of(text));
    for (char *joint = spaced; (joint = strchr(joint, JOINT));)
        *joint = ' ';
    for (size_t i = 0; i < config->redactions.count; i++) {
        if (regcomp(&compiled, config->redactions.patterns[i], REG_EXTENDED) != 0) {
            memset(hidden, true, SEARCHED_MAX);
            continue;
        }
        mark(&compiled, spaced, hidden);
        regfree(&compiled);
    }
}

static void add_word(struct slice word, const bool *hidden, struct buffer *out)
{
    const bool is_bare = word.size > 0 && slice_is_alphanumeric_or(word, "-_./=:,@%+");

    buffer_add_text(out, is_bare ? "" : "'");
    for (size_t i = 0; i < word.size; i++) {
        if (!hidden[i])
            buffer_add(out,
                       word.data[i] == '\'' ? SLICE("'\\''") : (struct slice){word.data + i, 1});
        else if (i == 0 || !hidden[i - 1])
            buffer_add_text(out, MASK);
    }
    buffer_add_text(out, is_bare ? "" : "'");
}

/* What follows a shell's -c is a script, in which a value ends at a space. */
static const char *joint_before(const json_t *words, size_t index)
{
    if (index == 0)
        return "";

    const struct slice last = json_slice(json_array_get(words, index - 1));
    return slice_starts_with(last, "-") && slice_ends_with(last, "c") && last.size <= 4 ? " "
                                                                                        : "\x01";
}

json_t *redact_words(const json_t *words, const struct config *config)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(16 * SEARCHED_MAX);
    char text[SEARCHED_MAX] = "";
    bool hidden[SEARCHED_MAX] = {false};
    const size_t count = config->redactions.omits_arguments ? 1 : json_array_size(words);
    size_t length = 0, start = 0;

    for (size_t i = 0; i < count && length + 1 < sizeof(text); i++, length += strlen(text + length))
        text_format(text + length, sizeof(text) - length, "%s%s", joint_before(words, i),
                    json_string_value(json_array_get(words, i)));
    mark_usual(text, hidden);
    mark_configured(config, text, hidden);
    for (size_t i = 0; i < count && start < TEXT_MAX; i++) {
        const struct slice word =
            slice_head(json_slice(json_array_get(words, i)), TEXT_MAX - start);
        buffer_add_text(&out, i ? " " : "");
        add_word(word, hidden + start, &out);
        start += json_string_length(json_array_get(words, i)) + 1;
    }
    buffer_add_text(&out, start > TEXT_MAX + 1 ? "..." : "");

    /* It may have been cut inside a character. */
    CLEANUP(buffer_free) struct buffer quoted = BUFFER_UP_TO(MIB);
    buffer_add_json_string(&quoted, buffer_slice(&out));
    return json_loadb(quoted.storage, buffer_size(&quoted), JSON_DECODE_ANY, NULL);
}
