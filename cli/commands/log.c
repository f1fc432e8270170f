#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/output.h"
#include "cli/story.h"
#include "lib/audit/verify.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/net/authority.h"

static int read_moment(const struct given *given, struct timestamp *moment, struct error *error)
{
    uint64_t time_us, age_ms, now_us = clock_wall_us();

    if (timestamp_parse(slice_of(given->value), &time_us) == 0)
        *moment = timestamp_format(time_us);
    else if (units_parse_duration(slice_of(given->value), &age_ms, error) == 0)
        *moment = timestamp_format(now_us - MIN(age_ms, now_us / 1000) * 1000);
    else
        return FAIL(
            error, -EINVAL,
            "--%s takes an age such as 10m, or a time such as 2027-01-05T10:00:00Z, not '%s'",
            option_name(given->option), given->value);
    return 0;
}

/* Each filter is a parameter of the same name. */
static int write_target(const struct invocation *invocation, struct buffer *target,
                        struct error *error)
{
    buffer_add_text(target, "/v1/records?");
    for (size_t i = 0; i < invocation->given_count; i++) {
        const struct given *given = &invocation->given[i];
        bool is_time = given->option == OPTION_SINCE || given->option == OPTION_UNTIL;
        struct timestamp moment;

        if (TAKES_ALWAYS >> given->option & 1)
            continue;
        if (is_time && read_moment(given, &moment, error) < 0)
            return -EINVAL;
        buffer_format(target, "%s=", option_name(given->option));
        url_encode(target,
                   slice_of(is_time           ? moment.text
                            : given->value[0] ? given->value
                                              : "true"),
                   "");
        buffer_add_text(target, "&");
    }
    return buffer_text(target) ? 0 : FAIL(error, -EINVAL, "the filters are too long");
}

static void print_record(const struct invocation *invocation, struct slice line)
{
    if (option_value(invocation, OPTION_JSON)) {
        printf("%.*s\n", SLICE_ARGS(line));
    } else {
        CLEANUP(json_release)
        json_t *record = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL);
        story_print(record);
    }
}

/* A restart of the gateway breaks the stream, which is then taken up where it stopped. */
int command_log(struct invocation *invocation, struct error *error)
{
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(16 * KIB);
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    bool follows = option_value(invocation, OPTION_FOLLOW);
    int status = write_target(invocation, &target, error);
    size_t filters_size = buffer_size(&target);
    uint64_t seq = 0;
    struct slice line;

    if (follows)
        setvbuf(stdout, NULL, _IOLBF, 0);
    while (status == 0) {
        buffer_truncate(&target, filters_size);
        buffer_format(&target, "after=%" PRIu64, seq);
        const struct request request = {.method = "GET", .target = buffer_text(&target)};
        if ((status = client_open(invocation, &request, &response, error)) < 0)
            break;
        while ((status = response_next_line(&response, &line, error)) > 0 && !ferror(stdout)) {
            ignore_result(log_line_seq(line, &seq));
            print_record(invocation, line);
        }
        if (!follows || status != -ECONNRESET)
            break;
        invocation->never_starts_gateway = true;
        status = 0;
    }
    return MIN(status, 0);
}

static void print_verification(const struct verification *result, const char *path)
{
    if (result->broken) {
        print_text(stdout, TINT_BAD, 0, "broken");
        printf(": %s/%s, line %" PRIu64 ": %s\nThe %" PRIu64 " records before it verify.\n", path,
               result->file.text, result->line, result->fault, result->records);
        return;
    }
    print_text(stdout, TINT_GOOD, 0, "verified");
    printf(": %" PRIu64 " records in %zu file%s; the last has the SHA-256 %s\n", result->records,
           result->segments, result->segments == 1 ? "" : "s", digest_format(&result->head).text);
    if (result->torn)
        puts("Part of a line follows it: a record is being written, or a crash cut one short.");
}

int command_log_verify(struct invocation *invocation, struct error *error)
{
    struct verification result;
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/audit", invocation->state_directory);
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, path);
    if (directory < 0)
        return FAIL(error, -EINVAL, "cannot read the log in %s: %s%s", path, strerror(-directory),
                    directory == -EACCES ? "; run this with sudo" : "");
    if (log_verify(directory, &result, error) < 0)
        return -EINVAL;

    CLEANUP(json_release)
    json_t *facts = json_pack("{sb sI sI ss sb}", "verified", !result.broken, "records",
                              (json_int_t)result.records, "files", (json_int_t)result.segments,
                              "head", digest_format(&result.head).text, "torn", result.torn);
    if (result.broken)
        json_object_update_new(facts, json_pack("{ss sI ss}", "file", result.file.text, "line",
                                                (json_int_t)result.line, "fault", result.fault));
    if (option_value(invocation, OPTION_JSON))
        print_json(facts);
    else
        print_verification(&result, path);
    return result.broken ? EXIT_DENIED : 0;
}
