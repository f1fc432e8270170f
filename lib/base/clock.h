/* The two clocks, and RFC 3339 timestamps. */
#pragma once

#include "lib/base/slice.h"

/* In a build for tests, it names a file with offsets in microseconds: of both clocks, and of the
 * wall's. */
#define CLOCK_TEST_VARIABLE "POSTERN_TEST_CLOCK"

/* Milliseconds that only move forwards, for deadlines and lifetimes. */
uint64_t clock_now_ms(void);
uint64_t clock_now_us(void);

/* Microseconds since 1970, for what people read. */
uint64_t clock_wall_us(void);

struct timestamp {
    char text[sizeof("2027-01-05T10:00:00.123456Z")];
};

struct timestamp timestamp_format(uint64_t wall_us);

/* Reads a date, with or without a time. With no zone it is UTC. */
MUST_CHECK int timestamp_parse(struct slice text, uint64_t *wall_us);
