#include "lib/package/license/license.h"

#include "lib/package/license/spdx_ids.h"
#include "tests/unit/unit.h"

static void describe_statement(struct slice text, struct buffer *out)
{
    license_append(out, "AND", text);
}

TEST(an_expression_is_kept_in_spdx_syntax)
{
    static const struct example examples[] = {
        {"MIT", "MIT"},
        {" GPL-2.0+\n", "GPL-2.0+"},
        {"(MIT OR Apache-2.0) AND Unicode-3.0", "((MIT OR Apache-2.0) AND Unicode-3.0)"},
        {"MIT/Apache-2.0", "(MIT OR Apache-2.0)"},
        {"MIT, CC-BY-NC-4.0", "(MIT AND CC-BY-NC-4.0)"},
        {"Apache-2.0 WITH LLVM-exception", "(Apache-2.0 WITH LLVM-exception)"},
        {"LicenseRef-Acme", "LicenseRef-Acme"},
        {"BSD OR GPLv3", "(BSD-3-Clause OR GPL-3.0-only)"},
        {"", ""},
    };
    assert_examples(describe_statement, examples);
}

TEST(the_common_names_of_licences_become_identifiers)
{
    static const struct example examples[] = {
        {"The MIT License (MIT)", "MIT"},
        {"MIT License\n\nCopyright (c) 2020 Ann\n\nPermission is hereby granted", "MIT"},
        {"The Apache Software License, Version 2.0", "Apache-2.0"},
        {"Apache, 2.0", "Apache-2.0"},
        {"https://www.apache.org/licenses/LICENSE-2.0.txt", "Apache-2.0"},
        {"  Apache License\n      Version 2.0, January 2004\n   http://www.apache.org/licenses/\n\n"
         "   TERMS AND CONDITIONS FOR USE",
         "Apache-2.0"},
        {"https://www.eclipse.org/legal/epl-2.0/", "EPL-2.0"},
        {"BSD", "BSD-3-Clause"},
        {"New BSD License", "BSD-3-Clause"},
        {"BSD 2-Clause \"Simplified\" License", "BSD-2-Clause"},
        {"GPLv2 or later", "GPL-2.0-only"},
        {"GNU General Public License v3 or later (GPLv3+)", "GPL-3.0-only"},
        {"GNU Lesser General Public License v2.1", "LGPL-2.1-only"},
        {"GNU Library or Lesser General Public License (LGPL)",
         "(LGPL-2.1-only AND LGPL-3.0-only)"},
        {"GNU Affero General Public License v3", "AGPL-3.0-only"},
        {"Mozilla Public License 2.0 (MPL 2.0)", "MPL-2.0"},
        {"Eclipse Public License - v 1.0", "EPL-1.0"},
        {"Python Software Foundation License", "PSF-2.0"},
        {"CC0 1.0 Universal (CC0 1.0) Public Domain Dedication", "CC0-1.0"},
        {"Dual licensed under MIT and GPL 3", "(GPL-3.0-only AND MIT)"},
    };
    assert_examples(describe_statement, examples);
}

TEST(what_is_not_understood_is_never_taken_for_the_licence_beside_it)
{
    static const struct example examples[] = {
        {"UNLICENSED", "NOASSERTION"},
        {"SEE LICENSE IN LICENSE.md", "NOASSERTION"},
        {"MIT AND Proprietary", "(MIT AND NOASSERTION)"},
        {"CC-BY-NC-4.0 AND Other", "(CC-BY-NC-4.0 AND NOASSERTION)"},
        {"Apache 2.0 with Commons Clause", "(Apache-2.0 AND NOASSERTION)"},
        {"not MIT", "(MIT AND NOASSERTION)"},
        {"Copyright Acme. All rights reserved. Based on MIT code", "(MIT AND NOASSERTION)"},
        {"MIT\n\xe4\xb8\x8d", "(MIT AND NOASSERTION)"},
        {"https://code.test/mit/tool/LICENSE", "(MIT AND NOASSERTION)"},
        {"GPL-3.0) OR (MIT", "(GPL-3.0-only AND MIT)"},
    };
    assert_examples(describe_statement, examples);
}

TEST(several_statements_are_joined)
{
    CLEANUP(buffer_free) struct buffer expression = BUFFER_UP_TO(LICENSE_TEXT_MAX);

    license_append(&expression, "OR", SLICE("MIT AND ISC"));
    license_append(&expression, "OR", SLICE("Apache License 2.0"));
    assert_buffer(&expression, "(MIT AND ISC) OR Apache-2.0");
}

static enum license_standing deny_pattern(void *pattern, struct slice id)
{
    return license_matches(*(struct slice *)pattern, id) ? LICENSE_REFUSED : LICENSE_ACCEPTED;
}

/* "DENIED | EXPRESSION" */
static void describe_standing(struct slice text, struct buffer *out)
{
    static const char *const words[] = {"refused", "unknown", "accepted"};
    struct slice pattern = {0};

    assert_true(slice_cut(text, '|', &pattern, &text));
    pattern = slice_trim(pattern);
    buffer_add_text(out, words[license_evaluate(text, deny_pattern, &pattern)]);
}

TEST(or_takes_the_better_licence_and_and_the_worse)
{
    static const struct example examples[] = {
        {"GPL-3.0 | MIT or GPL-3.0", "accepted"},
        {"GPL-3.0 | MIT and GPL-3.0", "refused"},
        {"GPL-3.0 | MIT OR ISC AND GPL-3.0", "accepted"},
        {"GPL-3.0 | (MIT OR ISC) AND GPL-3.0", "refused"},
        {"GPL-3.0 | NOASSERTION OR GPL-3.0", "unknown"},
        {"GPL-3.0 | NOASSERTION AND GPL-3.0", "refused"},
        {"GPL-3.0 | NOASSERTION AND MIT", "unknown"},
        {"GPL-3.0 | GPL-3.0 WITH GCC-exception-3.1", "refused"},
        {"GPL-3.0 | GPL-2.0 WITH Linux-syscall-note", "accepted"},
        {"GPL-3.0 | MIT WITH Commons-Clause", "unknown"},
    };
    assert_examples(describe_standing, examples);
}

TEST(deprecated_identifiers_match_their_successors)
{
    static const struct example examples[] = {
        {"GPL-3.0-only | GPL-3.0", "refused"},
        {"GPL-3.0-only | gpl-3.0+", "refused"},
        {"GPL-3.0 | GPL-3.0-or-later", "refused"},
        {"GPL-3.0-only | GPL-3.0-with-GCC-exception", "refused"},
        {"GPL-3.0-with-GCC-exception | GPL-3.0", "accepted"},
        {"GPL-3.0-only | LGPL-3.0-only", "accepted"},
        {"*GPL-* | LGPL-2.1", "refused"},
    };
    assert_examples(describe_standing, examples);
}

TEST(a_malformed_expression_is_never_accepted)
{
    static const struct example examples[] = {
        {"GPL-3.0 |", "unknown"},
        {"GPL-3.0 | MIT OR", "unknown"},
        {"GPL-3.0 | MIT WITH", "unknown"},
        {"GPL-3.0 | MIT ISC", "unknown"},
        {"GPL-3.0 | (MIT", "unknown"},
        {"GPL-3.0 | GPL-3.0 AND (", "refused"},
        {"GPL-3.0 | (((((((((((((((((MIT)))))))))))))))))", "unknown"},
    };
    assert_examples(describe_standing, examples);
}

TEST(every_listed_identifier_is_found)
{
    for (const char *const *line = spdx_id_lines; *line; line++)
        for (struct slice rest = slice_of(*line), id; slice_next_word(&rest, &id);)
            assert_int_equal(license_evaluate(id, deny_pattern, &id), LICENSE_REFUSED);
}

static void describe_pattern(struct slice text, struct buffer *out)
{
    struct error error;
    buffer_add_text(out, license_check_pattern(text, &error) < 0 ? error.text : "valid");
}

TEST(a_listed_licence_must_match_some_identifier)
{
    static const struct example examples[] = {
        {"mit", "valid"},
        {"BSD-*", "valid"},
        {"LicenseRef-*", "valid"},
        {"GPLv3", "'GPLv3' is not an SPDX identifier, such as GPL-3.0-only"},
        {"Apache 2", "'Apache 2' is not an SPDX identifier, such as Apache-2.0"},
        {"Nope-*", "'Nope-*' is not an SPDX identifier, such as MIT or GPL-3.0-only"},
        {"*-or-later", "'*-or-later' would match every licence, since its ending is ignored"},
    };
    assert_examples(describe_pattern, examples);
}
