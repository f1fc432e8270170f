/*
 * A licence is recognised by phrases that only its own text has, since licences mention each other.
 * All that are found apply. A file that is much longer than those texts may add terms, so it also
 * counts as unknown.
 */
#include "pkgcache/ecosystems/go/license.h"

#include "lib/package/license/names.h"

#define LICENSE_FILE_MAX (256 * KIB)
#define BSD_PHRASES                                                                                \
    "redistribution and use in source and binary forms with or without modification are "          \
    "permitted provided that the following conditions are met|redistributions in binary form must"

enum {
    HEADING_WORDS_MAX = 50, /* for a title and copyright lines */
    LICENSE_FILES_MAX = 32,
};

static const struct {
    const char *id;
    size_t word_count;
    const char *phrases; /* separated by "|"; the text has them all, except those after "!" */
} texts[] = {
    {"MIT", 165,
     "permission is hereby granted free of charge to any person obtaining a copy of this software "
     "and associated documentation files the software to deal in the software without restriction|"
     "!good not evil"},
    {"ISC", 115,
     "distribute this software for any purpose with or without fee is hereby granted provided that "
     "the above copyright notice and this permission notice appear in all copies"},
    {"BSD-2-Clause", 185, BSD_PHRASES "|!endorse or promote|!all advertising materials"},
    {"BSD-3-Clause", 220, BSD_PHRASES "|endorse or promote|!all advertising materials"},
    {"BSD-4-Clause", 250, BSD_PHRASES "|all advertising materials"},
    {"Apache-2.0", 1610,
     "apache license version 2 0 january 2004|terms and conditions for use reproduction and"},
    {"Apache-2.0", 85,
     "licensed under the apache license version 2 0 the license you may not use|"
     "!terms and conditions for use reproduction and"},
    {"MPL-2.0", 2430, "mozilla public license version 2 0 1 definitions"},
    {"GPL-2.0-only", 2990, "gnu general public license version 2 june 1991"},
    {"GPL-3.0-only", 5700, "gnu general public license version 3 29 june 2007"},
    {"LGPL-2.0-only", 4215, "gnu library general public license version 2 june 1991"},
    {"LGPL-2.1-only", 4415, "gnu lesser general public license version 2 1 february 1999"},
    {"LGPL-3.0-only", 1240, "gnu lesser general public license version 3 29 june 2007"},
    {"AGPL-3.0-only", 5600, "gnu affero general public license version 3 19 november 2007"},
    {"SSPL-1.0", 5000, "server side public license version 1 october 16 2018"},
    {"BUSL-1.1", 700, "business source license 1 1|change date"},
    {"CC0-1.0", 1090, "cc0 1 0 universal|statement of purpose"},
    {"Unlicense", 200, "this is free and unencumbered software released into the public domain"},
    {LICENSE_NOT_UNDERSTOOD, 0, "commons clause"},
};

struct found_licenses {
    bool has_text[ARRAY_SIZE(texts)];
    bool has_unknown;
    size_t file_count;
};

/* Writes the words in lower case, with one space after each. Returns how many there are. */
static size_t split_words(struct slice text, struct buffer *words)
{
    size_t count = 0;

    for (size_t i = 0; i < text.size; i++) {
        const char lower = ascii_lower(text.data[i]);
        if (!ascii_is_alphanumeric(lower))
            continue;
        buffer_add(words, SLICE_OF_OBJECT(lower));
        if (i + 1 == text.size || !ascii_is_alphanumeric(text.data[i + 1])) {
            buffer_add_text(words, " ");
            count++;
        }
    }
    return count;
}

static bool has_phrases(struct slice words, const char *phrases)
{
    char wanted[256];

    for (struct slice rest = slice_of(phrases), phrase; slice_next(&rest, '|', &phrase);) {
        const bool must_lack = slice_strip_prefix(&phrase, "!");
        TEXT_COPY(wanted, phrase);
        if (slice_contains(words, wanted) == must_lack)
            return false;
    }
    return true;
}

static void match_text(struct slice text, struct found_licenses *found)
{
    CLEANUP(buffer_free) struct buffer words = BUFFER_UP_TO(LICENSE_FILE_MAX + 1);
    const size_t count = split_words(slice_head(text, LICENSE_FILE_MAX), &words);
    size_t explained = 0;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (!has_phrases(buffer_slice(&words), texts[i].phrases))
            continue;
        found->has_text[i] = true;
        explained += texts[i].word_count + HEADING_WORDS_MAX;
    }
    found->has_unknown |= explained == 0 || count > explained || text.size > LICENSE_FILE_MAX;
}

static void describe(const struct found_licenses *found, struct buffer *expression)
{
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (found->has_text[i])
            license_append(expression, "AND", slice_of(texts[i].id));
    if (found->has_unknown)
        license_append(expression, "AND", SLICE(LICENSE_NOT_UNDERSTOOD));
}

void go_identify_license(struct slice text, struct buffer *expression)
{
    struct found_licenses found = {0};

    match_text(text, &found);
    describe(&found, expression);
}

/* Every member's name is MODULE@VERSION/PATH. */
static bool is_license_file(struct slice name)
{
    if (!slice_cut(name, '@', NULL, &name) || !slice_cut(name, '/', NULL, &name) ||
        slice_contains(name, "/") || slice_ends_with(name, ".go"))
        return false;
    slice_strip_prefix_nocase(&name, "un");
    slice_strip_prefix_nocase(&name, "mit-");
    return slice_strip_prefix_nocase(&name, "license") ||
           slice_strip_prefix_nocase(&name, "licence") ||
           slice_strip_prefix_nocase(&name, "copying");
}

static int visit(void *context, struct slice name, struct archive_member *member)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct found_licenses *found = context;

    if (!is_license_file(name))
        return 0;
    if (++found->file_count > LICENSE_FILES_MAX || contents_read(member, &text) < 0)
        return -EFBIG;
    match_text(buffer_slice(&text), found);
    return 0;
}

/* Go runs none of a module's code to fetch or build it, so a failure affects only the licence. */
int go_examine(struct slice file, struct package_contents *contents)
{
    struct found_licenses found = {0};

    if (contents_walk(file, visit, &found) < 0)
        found.has_unknown = true;
    describe(&found, &contents->license);
    return 0;
}
