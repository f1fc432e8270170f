/*
 * Reading a line of the log without a JSON parser, which would take twenty times as long. auditd
 * writes members in one order and one spelling, and every line starts {"v":1,"seq":N, and ends
 * ,"prev":"HEX"}. Any bytes are safe to read.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/base/digest.h"

enum {
    LOG_FORMAT_VERSION = 1,
    /* An escape takes six bytes for one. */
    LOG_LINE_MAX = 6 * RECORD_SIZE_MAX + 4096,
};

/* It borrows from the line's bytes. */
struct line {
    struct slice bytes;
    uint64_t seq;
    struct slice time, gateway, type_name; /* without their quotes */
    enum record_type type;                 /* RECORD_TYPE_COUNT for one that is not known */
    struct slice values[FIELD_COUNT];      /* as JSON spells them; empty if absent */
};

/* Each fails with -ENOTSUP on a later format. The first two read no more than they must. */
MUST_CHECK int line_read_seq(struct slice bytes, uint64_t *seq);
MUST_CHECK int line_read_head(struct slice bytes, struct line *line); /* all but `values` */
MUST_CHECK int line_read(struct slice bytes, struct line *line);

/* The hex digits, or nothing if the line does not end as it should. */
struct slice line_prev(struct slice bytes);

static inline bool line_has(const struct line *line, enum field field)
{
    return line->values[field].size > 0;
}

/* Without its quotes, and with its escapes. Names, ids and codes have none. */
struct slice line_text(const struct line *line, enum field field);
uint64_t line_number(const struct line *line, enum field field);
/* 0 if it is not valid. */
uint64_t line_time_us(const struct line *line);

static inline bool line_equals(const struct line *line, enum field field, const char *text)
{
    return slice_is(line_text(line, field), text);
}

/* In observe mode too. */
static inline bool line_is_denial(const struct line *line)
{
    return slice_ends_with(line_text(line, FIELD_VERDICT), "deny");
}
