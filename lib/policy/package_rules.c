#include "lib/policy/package_rules.h"

struct package_key package_rule_key(enum ecosystem ecosystem, const char *glob)
{
    struct package_key key;

    key.text[0] = (char)('A' + ecosystem);
    text_copy(key.text + 1, sizeof(key.text) - 1, slice_of(strchr(glob, '*') ? "*" : glob));
    return key;
}

void package_rule_pack(const struct package_rule *rule, struct buffer *out)
{
    buffer_add_integer(out, rule->kind, 1);
    buffer_add_prefixed(out, rule->glob, 1);
    buffer_add_prefixed(out, rule->versions, 1);
    buffer_add_prefixed(out, rule->written, 2);
    buffer_add_prefixed(out, rule->source, 1);
    buffer_add_integer(out, rule->until_us, 8);
    buffer_add_integer(out, rule->part, 1);
    buffer_add(out, rule->note);
}

struct package_rule package_rule_unpack(struct slice value)
{
    struct cursor cursor = cursor_over(value);
    struct package_rule rule = {.kind = cursor_u8(&cursor)};

    rule.glob = cursor_prefixed(&cursor, 1);
    rule.versions = cursor_prefixed(&cursor, 1);
    rule.written = cursor_prefixed(&cursor, 2);
    rule.source = cursor_prefixed(&cursor, 1);
    rule.until_us = cursor_integer(&cursor, 8);
    rule.part = cursor_u8(&cursor);
    rule.note = cursor.rest;
    return rule;
}
