#include "lib/package/license/names.h"

#include "lib/base/buffer.h"
#include "lib/base/text.h"

enum {
    TITLE_MAX = 120 /* a package may give its licence's whole text, which mentions others */
};

/*
 * The first row whose phrase and version the text has is taken. The stricter licences come first,
 * for a text that names several. A name with no version stands for all its versions.
 */
static const struct {
    const char *phrases; /* separated by "|" */
    const char *version, *expression;
} names[] = {
    {"agpl|affero", "", "AGPL-3.0-only"},
    {"sspl|server side public", "", "SSPL-1.0"},
    {"busl|business source", "", "BUSL-1.1"},
    {"lgpl|lesser general|library general", " 3 ", "LGPL-3.0-only"},
    {"lgpl|lesser general|library general", " 2 1 ", "LGPL-2.1-only"},
    {"lgpl|lesser general|library general", " 2 ", "LGPL-2.0-only"},
    {"lgpl|lesser general|library general", "", "LGPL-2.1-only AND LGPL-3.0-only"},
    {"gpl|general public", " 3 ", "GPL-3.0-only"},
    {"gpl|general public", " 2 ", "GPL-2.0-only"},
    {"gpl|general public", "", "GPL-2.0-only AND GPL-3.0-only"},
    {"eupl|european union public", " 1 2 ", "EUPL-1.2"},
    {"mpl|mozilla public", " 2 ", "MPL-2.0"},
    {"mpl|mozilla public", " 1 1 ", "MPL-1.1"},
    {"epl|eclipse public", " 2 ", "EPL-2.0"},
    {"epl|eclipse public", " 1 ", "EPL-1.0"},
    {"cddl|common development", " 1 1 ", "CDDL-1.1"},
    {"cddl|common development", "", "CDDL-1.0"},
    {"apache|asl", " 1 1 ", "Apache-1.1"},
    {"apache|asl", "", "Apache-2.0"},
    {"bsd", " 4 ", "BSD-4-Clause"},
    {"simplified bsd|freebsd", "", "BSD-2-Clause"},
    {"bsd", " 2 clause ", "BSD-2-Clause"},
    {"bsd|edl|eclipse distribution", "", "BSD-3-Clause"},
    {"psf|python software foundation", "", "PSF-2.0"},
    {"boost software", "", "BSL-1.0"},
    {"mit|expat", "", "MIT"},
    {"isc|iscl", "", "ISC"},
    {"zlib", "", "Zlib"},
    {"unlicense", "", "Unlicense"},
    {"cc 0", "", "CC0-1.0"},
};

/* Writes the text's words and numbers in lower case, with a space on both sides of each. */
static void split_words(struct slice text, struct buffer *out)
{
    char previous = ' ';

    buffer_add_text(out, " ");
    for (size_t i = 0; i < text.size; i++) {
        char c = ascii_is_alphanumeric(text.data[i]) ? ascii_lower(text.data[i]) : ' ';
        if (c == 'v' && i + 1 < text.size && ascii_is_digit(text.data[i + 1]))
            c = ' '; /* as in GPLv3 */
        if (c != ' ' && previous != ' ' && ascii_is_digit(c) != ascii_is_digit(previous))
            buffer_add_text(out, " ");
        if (c != ' ' || previous != ' ')
            buffer_add(out, SLICE_OF_OBJECT(c));
        previous = c;
    }
    buffer_add_text(out, " ");
}

static bool has_phrase(struct slice words, const char *phrases)
{
    char spaced[64];

    for (struct slice rest = slice_of(phrases), phrase; slice_next(&rest, '|', &phrase);)
        if (TEXT_FORMAT(spaced, " %.*s ", SLICE_ARGS(phrase)) && slice_contains(words, spaced))
            return true;
    return false;
}

const char *license_find_by_name(struct slice text)
{
    char storage[2 * TITLE_MAX + 2];
    struct buffer words = BUFFER_IN(storage);

    split_words(slice_head(slice_trim(text), TITLE_MAX), &words);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (has_phrase(buffer_slice(&words), names[i].phrases) &&
            (!names[i].version[0] || slice_contains(buffer_slice(&words), names[i].version)))
            return names[i].expression;
    return NULL;
}
