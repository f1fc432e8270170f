#include "lib/package/license/names.h"

#include "lib/base/text.h"

enum {
    TITLE_MAX = 160 /* a package may give its licence's whole text, which mentions others */
};

#define AGPL "affero general public|affero gpl|agpl|affero"
#define LGPL "lesser general public|library general public|lesser gpl|library gpl|lgpl"
#define GPL "general public|gpl|gnu public"

/* Words that titles have, and that change no licence's terms. */
#define FILLERS                                                                                    \
    "a and approved classpath clause clauses com cpe dedication distribution domain dual eclipse " \
    "exception february foundation free gnu html http https january june later legal lib libpng "  \
    "library licence licences license licensed licenses modified mozilla new nuget only "          \
    "opensource or org osi php public released revised simplified software spdx the txt under "    \
    "universal v version with www"

/* In a licence's whole text, these words come after the title. */
#define TITLE_ENDS "copyright permission terms"

/*
 * Each row takes its phrases out of the text, if the text has its version. So the more specific
 * rows come first. A name with no version stands for all its versions.
 */
static const struct {
    const char *phrases; /* separated by "|" */
    const char *version, *expression;
} names[] = {
    {AGPL, "", "AGPL-3.0-only"},
    {"sspl|server side public", "", "SSPL-1.0"},
    {"busl|business source", "", "BUSL-1.1"},
    {LGPL, " 3 ", "LGPL-3.0-only"},
    {LGPL, " 2 1 ", "LGPL-2.1-only"},
    {LGPL, " 2 ", "LGPL-2.0-only"},
    {LGPL, "", "LGPL-2.1-only AND LGPL-3.0-only"},
    {GPL, " 3 ", "GPL-3.0-only"},
    {GPL, " 2 ", "GPL-2.0-only"},
    {GPL, "", "GPL-2.0-only AND GPL-3.0-only"},
    {"eupl|european union public", " 1 2 ", "EUPL-1.2"},
    {"mpl|mozilla public", " 2 ", "MPL-2.0"},
    {"mpl|mozilla public", " 1 1 ", "MPL-1.1"},
    {"epl|eclipse public", " 2 ", "EPL-2.0"},
    {"epl|eclipse public", " 1 ", "EPL-1.0"},
    {"cddl|common development", " 1 1 ", "CDDL-1.1"},
    {"cddl|common development", "", "CDDL-1.0"},
    {"apache|asl", " 1 1 ", "Apache-1.1"},
    {"apache|asl", "", "Apache-2.0"},
    {"zero clause bsd|bsd zero clause", "", "0BSD"},
    {"bsd", " 4 ", "BSD-4-Clause"},
    {"simplified bsd|freebsd", "", "BSD-2-Clause"},
    {"bsd", " 2 clause ", "BSD-2-Clause"},
    {"bsd|edl|eclipse distribution", "", "BSD-3-Clause"},
    {"psf|python software foundation", "", "PSF-2.0"},
    {"boost software", "", "BSL-1.0"},
    {"mit no attribution|mit 0", "", "MIT-0"},
    {"mit|expat", "", "MIT"},
    {"isc|iscl", "", "ISC"},
    {"zlib", "", "Zlib"},
    {"unlicense", "", "Unlicense"},
    {"cc 0", "", "CC0-1.0"},
};

/* A text's words and numbers in lower case, with a space on both sides of each. */
struct license_title {
    char words[TITLE_MAX + 4];
    bool is_cut_short;
};

static struct license_title split_words(struct slice text)
{
    struct license_title title = {" ", false};
    size_t size = 1, i = 0;

    for (; i < text.size && size < TITLE_MAX; i++) {
        const char previous = title.words[size - 1];
        char c = ascii_is_alphanumeric(text.data[i]) ? ascii_lower(text.data[i]) : ' ';
        if (c == 'v' && i + 1 < text.size && ascii_is_digit(text.data[i + 1]))
            c = ' '; /* as in GPLv3 */
        if ((uint8_t)text.data[i] > INT8_MAX)
            c = '?'; /* a word in another script is not understood either */
        if (c != ' ' && previous != ' ' && ascii_is_digit(c) != ascii_is_digit(previous))
            title.words[size++] = ' ';
        if (c != ' ' || previous != ' ')
            title.words[size++] = c;
    }
    title.words[size] = ' ';
    title.is_cut_short = i < text.size;
    return title;
}

/* Overwrites each of the phrases with stars, and returns whether there was any. */
static bool take_phrases(char *words, const char *phrases)
{
    bool is_found = false;
    char spaced[64];

    for (struct slice rest = slice_of(phrases), phrase; slice_next(&rest, '|', &phrase);) {
        TEXT_FORMAT(spaced, " %.*s ", SLICE_ARGS(phrase));
        for (char *found; (found = strstr(words, spaced)); is_found = true)
            memset(found + 1, '*', phrase.size);
    }
    return is_found;
}

/* Whether the title had a name, and has only numbers and fillers left. */
static bool is_explained(const struct license_title *title)
{
    bool has_name = false;

    for (struct slice rest = slice_of(title->words), word; slice_next_word(&rest, &word);) {
        if (slice_is_among(word, TITLE_ENDS))
            return has_name;
        if (word.data[0] == '*')
            has_name = true;
        else if (!ascii_is_digit(word.data[0]) && !slice_is_among(word, FILLERS))
            return false;
    }
    return has_name && !title->is_cut_short;
}

/* Appends the licences that the text names, and returns whether the text says nothing else. */
static bool add_named(struct slice text, struct buffer *out)
{
    struct license_title title = split_words(text);
    const char *separator = "";

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (!strstr(title.words, names[i].version) || !take_phrases(title.words, names[i].phrases))
            continue;
        buffer_format(out, "%s%s", separator, names[i].expression);
        separator = " AND ";
    }
    return is_explained(&title);
}

void license_translate_name(struct slice text, struct buffer *out)
{
    const size_t before = buffer_size(out);

    if (!add_named(text, out))
        buffer_format(out, "%s" LICENSE_NOT_UNDERSTOOD, buffer_size(out) > before ? " AND " : "");
}

bool license_name_is_understood(struct slice text)
{
    CLEANUP(buffer_free) struct buffer unused = BUFFER_UP_TO(KIB);
    return add_named(text, &unused);
}
