#include "pkgcache/ecosystems/go/module.h"

#include "lib/base/clock.h"
#include "pkgcache/ecosystems/go/license.h"
#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

#define GRANT                                                                                      \
    "Permission is hereby granted, free of charge, to any person obtaining\na copy of this "       \
    "software and associated documentation files (the \"Software\"),\r\n to deal in the Software " \
    "without restriction"
#define BSD                                                                                        \
    "Redistribution and use in source and binary forms, with or without modification, are "        \
    "permitted provided that the following conditions are met: * Redistributions in binary form "  \
    "must"

static void describe_list(struct slice list, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    struct catalog_item item;

    assert_ok(transform_in_memory(go_build_list_catalog, ECOSYSTEM_GO, "x.test/a", list, &catalog));
    for (struct slice rest = keyed_records(buffer_slice(&catalog)); catalog_next(&rest, &item);)
        buffer_format(out, "%.*s ", SLICE_ARGS(item.key));
}

TEST(a_list_ends_with_the_version_that_go_prefers)
{
    static const struct example examples[] = {
        {"v1.10.0\nv1.11.0-rc.1\nv1.2.0 2020-01-01\nv1.9.0", "v1.11.0-rc.1 v1.2.0 v1.9.0 v1.10.0 "},
        {"<html>\n1.0.0\nv1/../2\n", ""},
        {"", ""},
    };
    assert_examples(describe_list, examples);
}

static void describe_entry(struct slice line, struct buffer *out)
{
    struct go_index_entry entry;

    if (go_read_index_entry(line, &entry))
        buffer_format(out, "%s@%s %s", entry.name.text, entry.version.text,
                      timestamp_format(entry.time_us).text);
}

#define ENTRY(path, version, time)                                                                 \
    "{\"Path\":\"" path "\",\"Version\":\"" version "\",\"Timestamp\":\"" time "\"}"

TEST(an_index_entry_is_escaped_and_cannot_name_another_path)
{
    static const struct example examples[] = {
        {ENTRY("x.test/A", "v1.0.0-RC", "2019-08-30T17:04:40.24986Z"),
         "x.test/!a@v1.0.0-!r!c 2019-08-30T17:04:40.249860Z"},
        {ENTRY("../latest", "v1.0.0", "2019-08-30T17:04:40Z"), ""},
        {ENTRY("x.test/a", "v1/../..", "2019-08-30T17:04:40Z"), ""},
        {ENTRY("x.test/a", "v1.0.0", "soon"), ""},
        {"[]", ""},
    };
    assert_examples(describe_entry, examples);
}

TEST(a_license_is_told_by_its_own_text_and_not_by_a_mention)
{
    static const struct example examples[] = {
        {"Copyright 2020 A\n\n" GRANT, "MIT"},
        {BSD, "BSD-2-Clause"},
        {BSD " nor be used to endorse or promote products", "BSD-3-Clause"},
        {GRANT BSD, "MIT AND BSD-2-Clause"},
        {GRANT ". The Software shall be used for Good, not Evil.", "NOASSERTION"},
        {"\"Commons Clause\" License Condition v1.0\n" GRANT, "MIT AND NOASSERTION"},
        {"Business Source License 1.1\nChange Date: 2030\nChange License: MPL 2.0", "BUSL-1.1"},
        {"See the GNU General Public License, or the MIT license.", "NOASSERTION"},
        {"", "NOASSERTION"},
    };
    assert_examples(go_identify_license, examples);
}

TEST(a_license_with_many_more_words_is_also_unknown)
{
    char text_storage[4 * KIB], storage[LICENSE_TEXT_MAX];
    struct buffer text = BUFFER_IN(text_storage), expression = BUFFER_IN(storage);

    buffer_add_text(&text, GRANT);
    for (size_t i = 0; i < 100; i++)
        buffer_add_text(&text, " further terms");
    go_identify_license(buffer_slice(&text), &expression);
    assert_buffer(&expression, "MIT AND NOASSERTION");
}
