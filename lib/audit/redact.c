#include "lib/audit/redact.h"

#include <regex.h>

#include "lib/base/text.h"

#define MASK "[redacted]"
#define TEXT_MAX (4 * KIB)
/* Search beyond the point of truncation, to recognise a credential that straddles that point. */
#define SEARCHED_MAX (2 * TEXT_MAX)
#define CREDENTIAL_NAME                                                                            \
    "(pass(word|wd|phrase)?|secret|token|api[-_]?key|access[-_]?key|credentials?)"
#define VALUE "(\"[^\"]*\"|'[^']*'|[^[:space:]&;\"'\x01]+)"
#define KNOWN_KEY                                                                                  \
    "\\b(sk-[[:alnum:]_-]{16,}|gh[pousr]_[[:alnum:]]{16,}|github_pat_[[:alnum:]_]{16,}|"           \
    "glpat-[[:alnum:]_-]{16,}|xox[abprs]-[[:alnum:]-]{16,}|hf_[[:alnum:]]{16,}|"                   \
    "npm_[[:alnum:]]{16,}|pypi-[[:alnum:]_-]{16,}|AKIA[[:alnum:]]{16})"
#define LONG_WORD "([[:alnum:]_-]{16,})"
/* Chat webhooks, bot tokens, a long value after a segment such as /token/, and JSON Web Tokens. */
#define URL_PATTERNS                                                                               \
    "/(services|workflows|triggers)/T[[:alnum:]]+/([[:alnum:]]+/){1,2}" LONG_WORD,                 \
        "/webhooks/[0-9]+/" LONG_WORD, "/bot[0-9]+(:|%3A)" LONG_WORD,                              \
        "/(" CREDENTIAL_NAME "|key|hooks?|(incoming)?webhook)/" LONG_WORD,                         \
        "\\b(eyJ[[:alnum:]_-]{13,}\\.[[:alnum:]_-]+\\.[[:alnum:]_-]*)"

enum {
    LONG_WORD_MIN = 16
};

/* A command's words are joined with this byte, so that a pattern can match a word with spaces. */
#define WORD_SEPARATOR '\x01'

/* The last group of each pattern is the part to hide. */
static const char *const command_patterns[] = {
    "://[^/@[:space:]\x01:]*:([^/@[:space:]\x01]+)@",
    "(bearer|basic) +([[:alnum:]._~+/=-]{8,})",
    "(authorization|cookie|x-api-key): *([^\"'\x01]+)",
    "\x01-*[[:alnum:]_.-]*" CREDENTIAL_NAME "=([^\x01]+)",
    "\x01--[[:alnum:]-]*" CREDENTIAL_NAME "\x01([^\x01]+)",
    CREDENTIAL_NAME "[\"']?[=:] ?" VALUE,
    "--[[:alnum:]-]*" CREDENTIAL_NAME " +" VALUE,
    "[ \x01](-u|--user)[ \x01=][^ \x01:]+:" VALUE,
    KNOWN_KEY,
    URL_PATTERNS,
};

static const char *const path_patterns[] = {
    "(" CREDENTIAL_NAME "|sessionid)(=|%3D)([^/;&]+)",
    KNOWN_KEY,
    URL_PATTERNS,
};

/* Sets `hidden` for each match's last group, or for the whole match if the pattern has no group. */
static void mark_matches(const regex_t *pattern, const char *text, bool *hidden)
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

/* `compiled` starts zeroed, and each pattern is compiled on first use. */
static void mark_builtin(const char *const *patterns, regex_t *compiled, size_t count,
                         const char *text, bool *hidden)
{
    for (size_t i = 0; i < count; i++) {
        INVARIANT(compiled[i].re_nsub > 0 ||
                  regcomp(&compiled[i], patterns[i], REG_EXTENDED | REG_ICASE) == 0);
        mark_matches(&compiled[i], text, hidden);
    }
}

/* Returns the compiled pattern, cached until the config changes. NULL if it does not compile. */
static const regex_t *compile_configured(const struct config *config, size_t index)
{
    static struct {
        char source[sizeof(config->redactions.patterns[0])];
        regex_t compiled;
        bool is_compiled;
    } cache[ARRAY_SIZE(config->redactions.patterns)];
    const char *source = config->redactions.patterns[index];

    if (!cache[index].is_compiled || strcmp(cache[index].source, source) != 0) {
        if (cache[index].is_compiled)
            regfree(&cache[index].compiled);
        TEXT_COPY(cache[index].source, slice_of(source));
        cache[index].is_compiled = regcomp(&cache[index].compiled, source, REG_EXTENDED) == 0;
    }
    return cache[index].is_compiled ? &cache[index].compiled : NULL;
}

/* The operator's patterns match against words joined by spaces. */
static void mark_configured(const struct config *config, const char *text, bool *hidden)
{
    char spaced[SEARCHED_MAX];

    TEXT_COPY(spaced, slice_of(text));
    for (char *separator = spaced; (separator = strchr(separator, WORD_SEPARATOR));)
        *separator = ' ';
    for (size_t i = 0; i < config->redactions.count; i++) {
        const regex_t *pattern = compile_configured(config, i);
        if (pattern)
            mark_matches(pattern, spaced, hidden);
        else
            memset(hidden, true, strlen(text));
    }
}

/* A cheap test that spares most paths the regular expressions: they have no long word, = or %. */
static bool may_hold_credential(struct slice path)
{
    size_t run = 0;

    for (size_t i = 0; i < path.size; i++) {
        run = path.data[i] == '/' || path.data[i] == '.' ? 0 : run + 1;
        if (run == LONG_WORD_MIN || path.data[i] == '=' || path.data[i] == '%')
            return true;
    }
    return false;
}

struct slice redact_path(struct slice path, const struct config *config,
                         char storage[REDACTED_PATH_SIZE])
{
    static regex_t compiled[ARRAY_SIZE(path_patterns)];
    const bool needs_search = may_hold_credential(path);

    if (!needs_search && config->redactions.count == 0)
        return path;

    char text[REDACTED_PATH_SIZE + 1];
    bool hidden[sizeof(text)] = {false};
    size_t size = 0;
    TEXT_COPY(text, slice_head(path, REDACTED_PATH_SIZE));
    if (needs_search)
        mark_builtin(path_patterns, compiled, ARRAY_SIZE(compiled), text, hidden);
    mark_configured(config, text, hidden);
    if (!memchr(hidden, true, sizeof(hidden)))
        return path;
    for (size_t i = 0; text[i]; i++) {
        if (hidden[i] && i > 0 && hidden[i - 1])
            continue;

        const struct slice piece = hidden[i] ? SLICE(MASK) : (struct slice){text + i, 1};
        if (size + piece.size > REDACTED_PATH_SIZE)
            break;
        memcpy(storage + size, piece.data, piece.size);
        size += piece.size;
    }
    return (struct slice){storage, size};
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

/* The word after a shell's -c is a script, in which a value ends at a space. */
static const char *separator_before(const json_t *words, size_t index)
{
    if (index == 0)
        return "";

    const struct slice last = json_slice(json_array_get(words, index - 1));
    return slice_starts_with(last, "-") && slice_ends_with(last, "c") && last.size <= 4 ? " "
                                                                                        : "\x01";
}

json_t *redact_words(const json_t *words, const struct config *config)
{
    static regex_t compiled[ARRAY_SIZE(command_patterns)];
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(16 * SEARCHED_MAX);
    char text[SEARCHED_MAX] = "";
    bool hidden[SEARCHED_MAX] = {false};
    const size_t count = config->redactions.omits_arguments ? 1 : json_array_size(words);
    size_t length = 0, start = 0;

    for (size_t i = 0; i < count && length + 1 < sizeof(text); i++, length += strlen(text + length))
        text_format(text + length, sizeof(text) - length, "%s%s", separator_before(words, i),
                    json_string_value(json_array_get(words, i)));
    mark_builtin(command_patterns, compiled, ARRAY_SIZE(compiled), text, hidden);
    mark_configured(config, text, hidden);
    for (size_t i = 0; i < count && start < TEXT_MAX; i++) {
        const struct slice word =
            slice_head(json_slice(json_array_get(words, i)), TEXT_MAX - start);
        buffer_add_text(&out, i ? " " : "");
        add_word(word, hidden + start, &out);
        start += json_string_length(json_array_get(words, i)) + 1;
    }
    buffer_add_text(&out, start > TEXT_MAX + 1 ? "..." : "");

    /* Truncation may have split a UTF-8 character, which quoting as JSON repairs. */
    CLEANUP(buffer_free) struct buffer quoted = BUFFER_UP_TO(MIB);
    buffer_add_json_string(&quoted, buffer_slice(&out));
    return json_loadb(quoted.storage, buffer_size(&quoted), JSON_DECODE_ANY, NULL);
}
