/* The monotonic clock, the wall clock, and RFC 3339 timestamps. */
#pragma once

#include "lib/base/slice.h"

/*
 * In a build for tests, this variable names a file with two offsets in microseconds. The first
 * moves both clocks, and the second moves only the wall clock.
 */
#define CLOCK_TEST_VARIABLE "POSTERN_TEST_CLOCK"

/* The monotonic clock, for deadlines and lifetimes. */
uint64_t clock_now_ms(void);
uint64_t clock_now_us(void);

/* The wall clock, in microseconds since 1970. */
uint64_t clock_wall_us(void);

struct timestamp {
    char text[sizeof("2027-01-05T10:00:00.123456Z")];
};

struct timestamp timestamp_format(uint64_t wall_us);

/* Parses a date, with or without a time. A time with no zone is UTC. */
MUST_CHECK int timestamp_parse(struct slice text, uint64_t *wall_us);
