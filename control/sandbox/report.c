#include "control/sandbox/report.h"

#include "control/vm/launch_spec.h"
#include "control/vm/vm.h"
#include "lib/base/clock.h"

enum {
    DIGEST_DIGITS_SHOWN = 12
};

static const char *enforcement_of(const struct sandbox *sandbox)
{
    uint32_t kind = sandbox->link.kind;
    return link_is_in_yard(kind) ? "yard" : kind == LINK_IN_PLACE ? "in_place" : "advisory";
}

static json_t *labels_of(const struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *settings = json_loads(sandbox->settings, 0, NULL);
    json_t *labels = json_object_get(settings, "labels");

    return json_is_object(labels) ? json_incref(labels) : json_object();
}

static void record_add_labels(struct record *record, const struct sandbox *sandbox)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(RECORD_TEXT_MAX);
    CLEANUP(json_release) json_t *labels = labels_of(sandbox);
    const char *key;
    json_t *value;

    json_object_foreach(labels, key, value)
        buffer_format(&lines, "%s=%s\n", key, json_string_value(value));
    record_add_slice(record, FIELD_LABELS, buffer_slice(&lines));
}

void sandbox_begin_record(const struct sandbox *sandbox, const char *event, struct record *record)
{
    record_begin(record, RECORD_SANDBOX, &sandbox->link.identity);
    record_add_text(record, FIELD_EVENT, event);
}

static void record_add_launch(struct record *record, const struct vm *vm)
{
    record_add_text(record, FIELD_ISOLATION, plan_isolation_name(&vm->plan));
    record_add_text(record, FIELD_IMAGE, json_text(vm_request(vm), "image"));
    record_add_text(record, FIELD_DIGEST, json_text(vm->facts, "digest"));
    record_add_text(record, FIELD_SNAPSHOT, json_text(vm_request(vm), "snapshot"));
}

static void record_add_teardown(struct record *record, const struct sandbox *sandbox)
{
    const struct usage *usage = &sandbox->usage;
    const uint64_t now_us = clock_wall_us();

    record_add_number(record, FIELD_DURATION_MS,
                      (now_us - MIN(sandbox->created_us, now_us)) / 1000);
    record_add_number(record, FIELD_BYTES_UP, usage->uploaded);
    record_add_number(record, FIELD_BYTES_DOWN, usage->downloaded);
    if (sandbox->vm) {
        record_add_number(record, FIELD_CPU_MS, usage->cpu_us / 1000);
        record_add_number(record, FIELD_MEMORY_PEAK, usage->memory_peak);
        record_add_number(record, FIELD_DISK_WRITTEN, usage->disk_written);
    }
    record_add_text(record, FIELD_CLEANUP, sandbox->has_leftovers ? "incomplete" : "complete");
}

int sandbox_record_event(const struct sandbox *sandbox, const char *event)
{
    struct address address = address_from_ipv4(sandbox->link.address);
    struct record record;

    if (sandbox->is_spare)
        return 0;
    sandbox_begin_record(sandbox, event, &record);
    if (sandbox->reason != REASON_NONE)
        record_add_reason(&record, sandbox->reason);
    record_add_text(&record, FIELD_POLICY, digest_format(&sandbox->policy->digest).text);
    if (sandbox->link.address != 0)
        record_add_address(&record, &address);
    record_add_text(&record, FIELD_ENFORCEMENT, enforcement_of(sandbox));
    if (sandbox->vm)
        record_add_launch(&record, sandbox->vm);
    if (sandbox->unlinked)
        record_add_teardown(&record, sandbox);
    record_add_labels(&record, sandbox);
    record_add_text(&record, FIELD_DETAIL, sandbox->detail);
    if (strcmp(event, "create") == 0 || strcmp(event, "attach") == 0)
        return recorder_write(&sandbox->control->worker.recorder, &record);
    recorder_note(&sandbox->control->worker.recorder, &record);
    return 0;
}

static void describe_wiring(const struct sandbox *sandbox, json_t *facts)
{
    const struct link_message *link = &sandbox->link;
    struct address_text gateway =
        ipv4_format(config_gateway_address(control_config(sandbox->control)));

    if (link_is_in_yard(link->kind))
        json_object_update_new(facts,
                               json_pack("{ss ss ss}", "address", ipv4_format(link->address).text,
                                         "gateway", gateway.text, "resolver", gateway.text));
    if (link->netns[0])
        json_object_set_new(facts, "netns", json_string(link->netns));
    if (link->kind == LINK_TAP || link->kind == LINK_NETNS)
        json_object_set_new(facts, link->kind == LINK_TAP ? "tap" : "interface",
                            json_string(link->device));
    if (link->kind == LINK_SOURCE)
        json_object_set_new(facts, "source", json_string(range_format(&sandbox->range).text));
    if (sandbox->vm)
        vm_describe(sandbox, facts);
}

const char *sandbox_state_name(const struct sandbox *sandbox)
{
    static const char *const states[] = {"starting", "running", "removing"};

    return sandbox->vm && sandbox->state == SANDBOX_RUNNING ? vm_state_name(sandbox->vm)
                                                            : states[sandbox->state];
}

json_t *sandbox_describe(const struct sandbox *sandbox)
{
    const struct identity *identity = &sandbox->link.identity;
    const struct policy *head = &sandbox->policy->head;
    json_t *facts = json_pack(
        "{ss ss ss? so ss ss sn sn sn ss# ss sb ss}", "id", identity->id, "name", identity->name,
        "tenant", identity->tenant[0] ? identity->tenant : NULL, "labels", labels_of(sandbox),
        "state", sandbox_state_name(sandbox), "enforcement", enforcement_of(sandbox), "address",
        "gateway", "resolver", "policy", digest_format(&sandbox->policy->digest).text,
        DIGEST_DIGITS_SHOWN, "mode", head->observes ? "observe" : "enforce", "quarantined",
        head->quarantined, "created", timestamp_format(sandbox->created_us).text);

    describe_wiring(sandbox, facts);
    return facts;
}
