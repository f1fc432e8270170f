/* `postern log` and `postern log export`, which read the audit log through the gateway. */
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "cli/api/client.h"
#include "cli/commands/commands.h"
#include "cli/render/log_summary.h"
#include "cli/render/output.h"
#include "cli/render/record_text.h"
#include "lib/audit/log/line.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/formats/units.h"
#include "lib/net/authority.h"

#define TARGET_MAX (16 * KIB)

enum {
    FIRST_START_POLL_US = 100000
};

static int parse_time_flag(const struct given_flag *given, struct timestamp *timestamp,
                           struct error *error)
{
    uint64_t time_us, age_ms, now_us = clock_wall_us();

    if (timestamp_parse(slice_of(given->value), &time_us) == 0)
        *timestamp = timestamp_format(time_us);
    else if (units_parse_duration(slice_of(given->value), &age_ms, error) == 0)
        *timestamp = timestamp_format(now_us - MIN(age_ms, now_us / 1000) * 1000);
    else
        return FAIL(
            error, -EINVAL,
            "--%s takes an age such as 10m, or a time such as 2027-01-05T10:00:00Z, not '%s'",
            option_name(given->option), given->value);
    return 0;
}

/* Builds the request target. Each filter flag becomes a query parameter of the same name. */
static int write_target(const struct invocation *invocation, const char *route,
                        struct buffer *target, struct error *error)
{
    buffer_format(target, "%s?", route);
    for (size_t i = 0; i < invocation->given_count; i++) {
        const struct given_flag *given = &invocation->given[i];
        bool is_time = given->option == OPTION_SINCE || given->option == OPTION_UNTIL;
        const char *value = given->value[0] ? given->value : "true";
        struct timestamp timestamp;

        if ((TAKES_ALWAYS | TAKES(SUMMARY)) >> given->option & 1)
            continue;
        if (is_time && parse_time_flag(given, &timestamp, error) < 0)
            return -EINVAL;
        buffer_format(target, "%s=", option_name(given->option));
        url_encode(target, slice_of(is_time ? timestamp.text : value), "");
        buffer_add_text(target, "&");
    }
    return buffer_text(target) ? 0 : FAIL(error, -EINVAL, "the filters are too long");
}

/*
 * Hides checkpoints by default, because one is written every minute and they would bury the rest.
 */
static void print_record(const struct invocation *invocation, struct slice bytes)
{
    struct line line;

    if (option_value(invocation, OPTION_JSON)) {
        printf("%.*s\n", SLICE_ARGS(bytes));
    } else if (option_value(invocation, OPTION_TYPE) || option_value(invocation, OPTION_LAST) ||
               option_value(invocation, OPTION_LIMIT) || line_read_head(bytes, &line) < 0 ||
               line.type != RECORD_CHECKPOINT) {
        CLEANUP(json_release)
        json_t *record = json_loadb(bytes.data, bytes.size, JSON_ALLOW_NUL, NULL);
        record_text_print(record);
    }
}

/* Prints records until the stream ends or fails. Sets `*seq` to the last record's number. */
static int print_records(struct invocation *invocation, const char *target, uint64_t *seq,
                         struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    int status =
        client_open(invocation, &(struct api_request){"GET", .target = target}, &response, error);
    struct slice line;

    while (status >= 0 && (status = response_next_line(&response, &line, error)) > 0 &&
           !ferror(stdout)) {
        ignore_result(line_read_seq(line, seq));
        print_record(invocation, line);
    }
    return status;
}

static int summarise(struct invocation *invocation, struct error *error)
{
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(TARGET_MAX);
    CLEANUP(json_release) json_t *summary = NULL;
    int status = write_target(invocation, "/v1/records/summary", &target, error);

    if (status == 0)
        status = client_get(invocation, buffer_text(&target), &summary, error);
    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(summary);
    else if (status == 0)
        log_summary_print(summary);
    return status;
}

/* Before the gateway's first start there is no audit directory to follow. */
static void wait_for_first_start(const struct invocation *invocation)
{
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/audit", invocation->state_directory);
    if (geteuid() != 0 || access(path, F_OK) == 0)
        return;
    log_line("there is no log in %s yet; waiting for one", invocation->state_directory);
    while (access(path, F_OK) < 0 && errno == ENOENT)
        usleep(FIRST_START_POLL_US);
}

/* With a mistyped --state-dir, an empty result would wrongly suggest that nothing happened. */
static int check_log_exists(const struct invocation *invocation, struct error *error)
{
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/audit", invocation->state_directory);
    if (!option_value(invocation, OPTION_STATE_DIR) || option_value(invocation, OPTION_FOLLOW) ||
        access(path, F_OK) == 0 || errno != ENOENT)
        return 0;
    return FAIL(error, -EINVAL, "there is no log in %s", invocation->state_directory);
}

int command_log(struct invocation *invocation, struct error *error)
{
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(TARGET_MAX);
    const bool follows = option_value(invocation, OPTION_FOLLOW);
    int status = write_target(invocation, "/v1/records", &target, error);
    const size_t filters_size = buffer_size(&target);
    uint64_t seq = 0;

    if (status == 0)
        status = check_log_exists(invocation, error);
    if (status < 0)
        return status;
    if (option_value(invocation, OPTION_SUMMARY))
        return summarise(invocation, error);
    if (follows) {
        setvbuf(stdout, NULL, _IOLBF, 0);
        wait_for_first_start(invocation);
    }
    /* A gateway restart breaks the stream. With --follow, resume after the last record seen. */
    while ((status = print_records(invocation, buffer_text(&target), &seq, error)) == -ECONNRESET &&
           follows) {
        buffer_truncate(&target, filters_size);
        if (seq > 0)
            buffer_format(&target, "after=%" PRIu64 "&last=0", seq);
    }
    return MIN(status, 0);
}

int command_log_export(struct invocation *invocation, struct error *error)
{
    CLEANUP(buffer_free) struct buffer target = BUFFER_UP_TO(TARGET_MAX);
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    int status = write_target(invocation, "/v1/records", &target, error);
    struct slice piece;

    if (status == 0)
        status = check_log_exists(invocation, error);
    if (status == 0)
        status =
            client_open(invocation, &(struct api_request){"GET", .target = buffer_text(&target)},
                        &response, error);
    while (status >= 0 && !ferror(stdout) &&
           (status = response_next_data(&response, &piece, error)) >= 0) {
        if (piece.size > 0)
            fwrite(piece.data, 1, piece.size, stdout);
        fflush(stdout);
        if (response.ended)
            break;
    }
    return MIN(status, 0);
}
