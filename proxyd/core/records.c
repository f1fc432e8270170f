#include "proxyd/core/records.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/policy/advice.h"

/* Of a `close` record, but for its names. */
#define CLOSE_FIXED_SIZE 220

static void begin(struct record *record, enum record_type type, const struct flow *flow,
                  const struct authority *target)
{
    record_begin(record, type, &flow->sandbox->member.identity);
    record_add_slice(record, FIELD_HOST, name_slice(&target->name));
    if (target->port != 0)
        record_add_number(record, FIELD_PORT, target->port);
    if (flow->from_door)
        record_add_text(record, FIELD_CLIENT, address_format(&flow->client).text);
}

static void add_address_asked(struct record *record, const struct flow *flow,
                              const struct authority *target)
{
    const struct address dialled = address_from_ipv4(flow->address);

    if (target->name.length == 0 ? target->port != 0 : !flow->from_door)
        record_add_address(record, target->name.length > 0 ? &dialled : &target->address);
}

static void add_flow(struct record *record, const struct flow *flow)
{
    record_end_fold(record);
    if (flow->id != 0)
        record_add_number(record, FIELD_FLOW, flow->id);
}

static size_t close_size(const struct flow *flow)
{
    const struct identity *identity = &flow->sandbox->member.identity;
    return CLOSE_FIXED_SIZE + strlen(identity->name) + strlen(identity->tenant) +
           flow->target.name.length;
}

int contact_open(struct flow *flow, const struct decision *decision)
{
    struct record record;

    INVARIANT(!flow->in_contact);
    begin(&record, RECORD_CONNECT, flow, &flow->target);
    add_address_asked(&record, flow, &flow->target);
    record_add_decision(&record, flow_judge(flow), decision);
    record_add_text(&record, FIELD_PROTOCOL, flow->protocol);
    add_flow(&record, flow);

    const int reserved = recorder_write_first(flow_recorder(flow), &record, close_size(flow),
                                              flow->sandbox->flow_count);
    if (reserved < 0)
        return reserved;
    flow->close_room = (uint16_t)reserved;
    flow->in_contact = true;
    flow->contact_began_ms = clock_now_ms();
    flow->origin.sent = flow->origin.received = 0;
    return 0;
}

void contact_close(struct flow *flow, enum reason reason)
{
    struct record record;

    if (!flow->in_contact)
        return;
    if (flow->origin.metering.spent) {
        reason = contact_spent_reason(flow);
        contact_record_denial(flow, &flow->target, &(struct decision){.reason = reason}, NULL);
    }
    begin(&record, RECORD_CLOSE, flow, &flow->target);
    if (flow->path != PATH_DIRECT)
        record_add_text(&record, FIELD_DETAIL, "by the upstream proxy");
    else if (stream_is_open(&flow->origin))
        record_add_address(&record, &flow->origin_address);
    record_add_reason(&record, reason);
    record_add_number(&record, FIELD_BYTES_UP, flow->origin.sent);
    record_add_number(&record, FIELD_BYTES_DOWN, flow->origin.received);
    record_add_number(&record, FIELD_DURATION_MS, clock_now_ms() - flow->contact_began_ms);
    add_flow(&record, flow);
    INVARIANT(buffer_size(&record.body) <= close_size(flow));
    recorder_write_last(flow_recorder(flow), &record, flow->close_room);
    contact_watch_upload(flow);

    flow->in_contact = false;
    if (reason == REASON_NONE)
        stream_close(&flow->origin);
    else
        stream_abort(&flow->origin);
}

void contact_watch_upload(const struct flow *flow)
{
    const struct alert_settings *settings = &flow_config(flow)->alerts;
    struct sandbox *sandbox = flow->sandbox;
    const uint64_t total = *sandbox->meter.up.total;
    struct record record;
    char detail[80];

    if (total <= sandbox->upload_seen)
        return;

    const uint64_t within = window_add(&sandbox->upload, &settings->upload, settings->repeat_ms,
                                       clock_wall_us(), total - sandbox->upload_seen);
    sandbox->upload_seen = total;
    if (within == 0)
        return;
    TEXT_FORMAT(detail, "%s within %s", units_format_size(within).text,
                units_format_duration(settings->upload.span_ms).text);
    record_begin_alert(&record, &sandbox->member.identity, REASON_UNUSUAL_UPLOAD, detail);
    recorder_note(flow_recorder(flow), &record);
}

void contact_record_denial(const struct flow *flow, const struct authority *target,
                           const struct decision *decision, const struct address *resolved)
{
    struct record record;

    begin(&record, RECORD_CONNECT, flow, target);
    if (resolved)
        record_add_address(&record, resolved);
    else
        add_address_asked(&record, flow, target);
    record_add_decision(&record, flow_judge(flow), decision);
    record_add_text(&record, FIELD_PROTOCOL, flow->protocol);
    if (decision->reason == REASON_CA_REJECTED)
        record_add_text(&record, FIELD_DETAIL,
                        advice_for_denial(decision->reason, target, NULL).text);
    add_flow(&record, flow);
    recorder_fold(flow_recorder(flow), &record);
    tally_note_denial(&flow->sandbox->member.tally, false, decision, target);
}

void contact_describe_request(const struct flow *flow, const struct authority *target,
                              const struct decision *decision, const struct http_head *request,
                              struct record *record)
{
    begin(record, RECORD_HTTP, flow, target);
    if (target->name.length == 0)
        record_add_address(record, &target->address);
    record_add_decision(record, flow_judge(flow), decision);
    if (flow->inspected)
        record_add_text(record, FIELD_PROTOCOL, flow->protocol);
    record_add_slice(record, FIELD_METHOD, request->method);
    record_add_slice(record, FIELD_PATH, http_path(request));
    if (!decision_allows(decision))
        record_add_number(record, FIELD_STATUS, reason_describe(decision->reason)->http_status);
    add_flow(record, flow);
}

void contact_record_refused_request(const struct flow *flow, const struct authority *target,
                                    const struct decision *decision,
                                    const struct http_head *request)
{
    struct record record;

    contact_describe_request(flow, target, decision, request, &record);
    recorder_fold(flow_recorder(flow), &record);
    tally_note_denial(&flow->sandbox->member.tally, false, decision, target);
}
