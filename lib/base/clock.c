#include "lib/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define LAST_SECOND 253402300799ULL /* of the year 9999 */

static const volatile struct clock_offsets {
    uint64_t both_us, wall_us;
} no_offsets, *offsets = &no_offsets;

#ifdef POSTERN_TESTS
__attribute__((constructor)) static void map_offset(void)
{
    const char *path = getenv(CLOCK_TEST_VARIABLE);
    CLEANUP(fd_close) int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    void *mapping =
        fd < 0 ? MAP_FAILED : mmap(NULL, sizeof(*offsets), PROT_READ, MAP_SHARED, fd, 0);

    if (mapping != MAP_FAILED)
        offsets = mapping;
}
#endif

static uint64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000 + offsets->both_us;
}

uint64_t clock_now_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

uint64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

uint64_t clock_wall_us(void)
{
    return read_us(CLOCK_REALTIME) + offsets->wall_us;
}

static void put_digits(char *out, size_t width, uint64_t value)
{
    for (; width-- > 0; value /= 10)
        out[width] = (char)('0' + value % 10);
}

static struct timestamp format_second(time_t seconds)
{
    struct timestamp out = {"0000-00-00T00:00:00.000000Z"};
    struct tm parts;

    gmtime_r(&seconds, &parts);
    put_digits(out.text, 4, (uint64_t)parts.tm_year + 1900);
    put_digits(out.text + 5, 2, (uint64_t)parts.tm_mon + 1);
    put_digits(out.text + 8, 2, (uint64_t)parts.tm_mday);
    put_digits(out.text + 11, 2, (uint64_t)parts.tm_hour);
    put_digits(out.text + 14, 2, (uint64_t)parts.tm_min);
    put_digits(out.text + 17, 2, (uint64_t)parts.tm_sec);
    return out;
}

/* Caches the date and time, since most records fall in the same second as the one before. */
struct timestamp timestamp_format(uint64_t wall_us)
{
    static _Thread_local struct timestamp last;
    static _Thread_local time_t last_seconds = -1;
    const time_t seconds = (time_t)MIN(wall_us / 1000000, LAST_SECOND);

    if (seconds != last_seconds)
        last = format_second(seconds);
    last_seconds = seconds;
    put_digits(last.text + 20, 6, wall_us % 1000000);
    return last;
}

static int read_field(struct cursor *cursor, size_t width, uint64_t least, uint64_t most)
{
    uint64_t value = 0;

    if (slice_to_number(cursor_bytes(cursor, width), 10, most, &value) < 0 || value < least)
        cursor->failed = true;
    return (int)value;
}

static bool skip(struct cursor *cursor, const char *text)
{
    return slice_strip_prefix_nocase(&cursor->rest, text);
}

static uint64_t read_fraction_us(struct cursor *cursor)
{
    uint64_t us = 0;

    for (uint64_t scale = 100000; cursor_more(cursor) && ascii_is_digit(cursor->rest.data[0]);
         scale /= 10)
        us += scale * (uint64_t)(cursor_u8(cursor) - '0');
    return us;
}

static int read_zone_seconds(struct cursor *cursor)
{
    int sign = skip(cursor, "+") ? 1 : skip(cursor, "-") ? -1 : 0;

    if (sign == 0) {
        skip(cursor, "z");
        return 0;
    }
    int hours = read_field(cursor, 2, 0, 23);
    skip(cursor, ":");
    return sign * (hours * 3600 + read_field(cursor, 2, 0, 59) * 60);
}

int timestamp_parse(struct slice text, uint64_t *wall_us)
{
    struct cursor cursor = cursor_over(text);
    struct tm parts = {0};
    uint64_t us = 0;
    int zone = 0;

    parts.tm_year = read_field(&cursor, 4, 1970, 9999) - 1900;
    cursor.failed |= !skip(&cursor, "-");
    parts.tm_mon = read_field(&cursor, 2, 1, 12) - 1;
    cursor.failed |= !skip(&cursor, "-");
    int day = parts.tm_mday = read_field(&cursor, 2, 1, 31);
    if (skip(&cursor, "t") || skip(&cursor, " ")) {
        parts.tm_hour = read_field(&cursor, 2, 0, 23);
        cursor.failed |= !skip(&cursor, ":");
        parts.tm_min = read_field(&cursor, 2, 0, 59);
        if (skip(&cursor, ":"))
            parts.tm_sec = read_field(&cursor, 2, 0, 59);
        if (skip(&cursor, "."))
            us = read_fraction_us(&cursor);
        zone = read_zone_seconds(&cursor);
    }
    time_t seconds = timegm(&parts) - zone;
    if (!cursor_done(&cursor) || parts.tm_mday != day || seconds < 0)
        return -EINVAL;
    *wall_us = (uint64_t)seconds * 1000000 + us;
    return 0;
}
