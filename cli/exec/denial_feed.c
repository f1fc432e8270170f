#include "cli/exec/denial_feed.h"

#include <inttypes.h>

#include "cli/render/output.h"
#include "cli/render/record_text.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
    SHOWN_MAX = 200
};

static void show(struct denials *denials, const json_t *record)
{
    CLEANUP(buffer_free) struct buffer words = BUFFER_UP_TO(16 * KIB);
    const bool is_approval = strcmp(json_text(record, "type"), "approval") == 0;

    denials->count += !is_approval;
    denials->last_seq = json_count(record, "seq");
    if (is_approval && (!denials->questions || questions_note(denials->questions, record)))
        return;
    if (is_approval)
        story_add_question(record, &words);
    else
        story_add_denial(record, &words);
    if (!denials->shown)
        denials->shown = json_object();

    const char *text = buffer_text(&words);
    if (!text || json_object_get(denials->shown, text) ||
        json_object_size(denials->shown) > SHOWN_MAX)
        return;
    json_object_set_new_nocheck(denials->shown, text, json_true());
    if (json_object_size(denials->shown) > SHOWN_MAX)
        text = "there are more denials; see: postern log --denied";
    if (option_value(denials->invocation, OPTION_JSON)) {
        json_dumpf(record, stderr, JSON_COMPACT | JSON_ENSURE_ASCII);
    } else {
        fputs("postern: ", stderr);
        print_text(stderr, TINT_WARNING, 0, text);
    }
    fputs(denials->line_end, stderr);
    fflush(stderr);
}

static int open_stream(struct denials *denials, bool follow, struct error *error)
{
    char target[256];

    TEXT_FORMAT(target,
                "/v1/records?sandbox=%s&denied=true&also=approval&since=%s&after=%" PRIu64
                "&follow=%s",
                json_text(denials->sandbox, "id"), json_text(denials->sandbox, "created"),
                denials->last_seq, follow ? "true" : "false");
    return client_open(denials->invocation, &(struct request){.method = "GET", .target = target},
                       &denials->stream, error);
}

static int drain(struct denials *denials, struct error *error)
{
    struct slice line;
    int status;

    while ((status = response_next_line(&denials->stream, &line, error)) > 0) {
        CLEANUP(json_release)
        json_t *record = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL);
        if (record)
            show(denials, record);
    }
    return status;
}

void denials_follow(struct denials *denials)
{
    struct error ignored;

    if (denials->stream.fd >= 0)
        return;
    /* One that took the place of the operator's own gateway would keep that from coming back. */
    denials->invocation->without_gateway =
        denials->invocation->started_gateway ? STARTS_ONE : FAILS;

    const int status = open_stream(denials, true, &ignored);
    denials->invocation->without_gateway = STARTS_ONE;
    if (status < 0 || fd_set_blocking(denials->stream.fd, false) < 0)
        response_release(&denials->stream);
    else
        denials_read(denials);
}

void denials_read(struct denials *denials)
{
    struct error ignored;

    if (drain(denials, &ignored) != -EAGAIN)
        response_release(&denials->stream);
}

int denials_finish(struct denials *denials, struct error *error)
{
    int status = open_stream(denials, false, error);
    return status < 0 ? status : drain(denials, error);
}

void denials_release(struct denials *denials)
{
    response_release(&denials->stream);
    json_release(&denials->shown);
}
