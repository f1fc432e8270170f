#include "control/api/records.h"

#include "control/store.h"
#include "lib/base/clock.h"
#include "lib/package/selector.h"

struct search {
    struct query_message query;
    uint64_t flush;
};

struct reading {
    struct control *control;
    const char *tenant; /* the caller's, or empty */
    struct query_message *query;
    struct slice value; /* terminated */
    struct error *error;
};

static int copy_text(const struct reading *in, char *out, size_t size)
{
    return in->value.size > 0 && text_copy(out, size, in->value)
               ? 0
               : FAIL(in->error, -EINVAL, "it must have from 1 to %zu bytes", size - 1);
}

static int read_sandbox(const struct reading *in)
{
    bool ambiguous; /* then it means the latest */
    const struct sandbox *sandbox =
        sandbox_find(in->control, in->value.data, in->tenant, &ambiguous);
    struct identity identity;

    if (sandbox)
        identity = sandbox->link.identity;
    else if (spec_is_id(in->value.data))
        TEXT_COPY(identity.id, in->value);
    else if (!store_find_id(in->control, in->value.data, in->tenant, &identity))
        return FAIL(in->error, -ENOENT, "there has been no sandbox '%.70s'", in->value.data);
    TEXT_COPY(in->query->sandbox, slice_of(identity.id));
    return 0;
}

static int read_tenant(const struct reading *in)
{
    return copy_text(in, in->query->tenant, sizeof(in->query->tenant));
}

static int read_package(const struct reading *in)
{
    return copy_text(in, in->query->package, sizeof(in->query->package)) < 0
               ? -EINVAL
               : selector_check_query(in->value, in->error);
}

static int read_digest(const struct reading *in)
{
    return copy_text(in, in->query->digest, sizeof(in->query->digest));
}

static int read_label(const struct reading *in)
{
    for (size_t i = 0; i < QUERY_LABELS_MAX; i++)
        if (in->query->labels[i][0] == '\0')
            return copy_text(in, in->query->labels[i], LABEL_MAX);
    return FAIL(in->error, -EINVAL, "there may be up to %d", QUERY_LABELS_MAX);
}

static int read_types(const struct reading *in)
{
    struct slice rest = in->value, name;

    while (slice_next(&rest, ',', &name)) {
        int type = record_type_find(slice_trim(name));
        if (type < 0) {
            char storage[256];
            struct buffer known = BUFFER_IN(storage);
            for (enum record_type each = 0; each < RECORD_TYPE_COUNT; each++)
                buffer_format(&known, " %s", record_type_name(each));
            return FAIL(in->error, -EINVAL, "'%.*s' is none of:%s",
                        SLICE_ARGS(slice_head(name, 40)), buffer_text(&known));
        }
        in->query->types |= 1U << type;
    }
    return 0;
}

static int read_host(const struct reading *in)
{
    struct slice host = in->value;
    bool below = slice_strip_prefix(&host, "*.");
    struct address address;
    struct name name;

    if (!below && address_parse(host, &address) == 0)
        TEXT_COPY(in->query->host, slice_of(address_format(&address).text));
    else if (name_parse(host, &name) == 0)
        TEXT_FORMAT(in->query->host, "%s%s", below ? "*." : "", name.text);
    else
        return FAIL(in->error, -EINVAL, "it must be a name, *.SUFFIX or an address");
    return 0;
}

static int read_time(const struct reading *in, uint64_t *time_us)
{
    return timestamp_parse(in->value, time_us) == 0
               ? 0
               : FAIL(in->error, -EINVAL, "it must be a time such as 2027-01-05T10:00:00Z");
}

static int read_since(const struct reading *in)
{
    return read_time(in, &in->query->since_us);
}

static int read_until(const struct reading *in)
{
    return read_time(in, &in->query->until_us);
}

static int read_after(const struct reading *in)
{
    return slice_to_number(in->value, 10, INT64_MAX, &in->query->after_seq) == 0
               ? 0
               : FAIL(in->error, -EINVAL, "it must be a record's seq");
}

static int read_switch(const struct reading *in, uint32_t *on)
{
    *on = slice_is(in->value, "true");
    return *on || slice_is(in->value, "false")
               ? 0
               : FAIL(in->error, -EINVAL, "it must be true or false");
}

static int read_denied(const struct reading *in)
{
    return read_switch(in, &in->query->denied);
}

static int read_follow(const struct reading *in)
{
    return read_switch(in, &in->query->follow);
}

static int read_parameter(struct slice name, const struct reading *in)
{
    static const struct {
        const char *name;
        int (*read)(const struct reading *in);
    } parameters[] = {
        {"sandbox", read_sandbox}, {"tenant", read_tenant}, {"label", read_label},
        {"type", read_types},      {"host", read_host},     {"package", read_package},
        {"digest", read_digest},   {"denied", read_denied}, {"since", read_since},
        {"until", read_until},     {"after", read_after},   {"follow", read_follow},
    };

    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++) {
        if (!slice_is(name, parameters[i].name))
            continue;
        int status = parameters[i].read(in);
        return status == -EINVAL ? FAIL_CONTEXT(in->error, status, "%s", parameters[i].name)
                                 : status;
    }
    return FAIL(in->error, -EINVAL, "unknown parameter '%.*s'", SLICE_ARGS(slice_head(name, 40)));
}

static int read_query(struct call *call, struct query_message *query, struct error *error)
{
    const struct http_fields *fields = &call->exchange->request.fields;
    struct reading in = {call->control, call->caller.tenant, query, {0}, error};
    struct slice rest = call_query(call), name;
    char value[KIB];

    for (int found; (found = call_next_parameter(&rest, &name, value, sizeof(value))) != 0;) {
        if (found < 0)
            return FAIL(error, found, "a parameter is too long, or has a broken escape");
        in.value = slice_of(value);

        int status = read_parameter(name, &in);
        if (status < 0)
            return status;
    }
    if (in.tenant[0] && query->tenant[0] && strcmp(query->tenant, in.tenant) != 0)
        return FAIL(error, -EINVAL, "a tenant's token reads only that tenant's records");
    if (in.tenant[0])
        TEXT_COPY(query->tenant, slice_of(in.tenant));
    query->form = slice_contains(http_field_find(fields, "Accept"), "text/event-stream")
                      ? FORM_EVENTS
                      : FORM_LINES;
    in.value = http_field_find(fields, "Last-Event-ID");
    return in.value.size > 0 && read_after(&in) < 0 ? FAIL_CONTEXT(error, -EINVAL, "Last-Event-ID")
                                                    : 0;
}

static struct channel *reader_of(struct control *control)
{
    return worker_channel(&control->worker, ROLE_READER, 0);
}

static void give_to_reader(struct call *call, int client)
{
    const struct search *search = call->state;
    channel_send_with(reader_of(call->control), MESSAGE_QUERY, &search->query, &client, 1);
}

static void await_log(struct call *call)
{
    struct control *control = call->control;
    const struct search *search = call->state;

    if (control->flushes_done < search->flush || !channel_is_open(reader_of(control))) {
        call_wait(call, &control->log_waiters, await_log, CALL_WAIT_MS);
        return;
    }
    call->hand_over = give_to_reader;
    exchange_take_over(call->exchange);
}

static void ask_for_flush(struct control *control)
{
    channel_send(worker_channel(&control->worker, ROLE_AUDITD, 0), MESSAGE_FLUSH,
                 &control->flushes_asked);
}

/* The sandbox may be long gone, so it is looked for as the log's filter does. */
static int read_inventory_query(struct call *call, struct query_message *query, struct error *error)
{
    const struct slice format = call_query(call);

    if (format.size > 0 && !slice_is(format, "format=cyclonedx"))
        return FAIL(error, -EINVAL, "the only parameter is format=cyclonedx");
    query->form = format.size > 0 ? FORM_SBOM : FORM_INVENTORY;
    query->types =
        1U << RECORD_PACKAGE | 1U << RECORD_HTTP | 1U << RECORD_CONNECT | 1U << RECORD_CLOSE;
    TEXT_COPY(query->tenant, slice_of(call->caller.tenant));
    return read_sandbox(&(struct reading){call->control, call->caller.tenant, query,
                                          slice_of(call->parameters[0]), error});
}

static void search_log(struct call *call,
                       int (*read)(struct call *call, struct query_message *query,
                                   struct error *error))
{
    struct search *search = call->state = calloc(1, sizeof(*search));
    struct error error;
    int status = search ? read(call, &search->query, &error) : FAIL_MEMORY(&error);

    if (status < 0) {
        call_fail(call,
                  status == -ENOENT   ? PROBLEM_SANDBOX_UNKNOWN
                  : status == -EINVAL ? PROBLEM_BAD_REQUEST
                                      : PROBLEM_UNAVAILABLE,
                  "%s", error.text);
        return;
    }
    search->flush = ++call->control->flushes_asked;
    ask_for_flush(call->control);
    await_log(call);
}

void records_get(struct call *call)
{
    search_log(call, read_query);
}

void records_get_packages(struct call *call)
{
    search_log(call, read_inventory_query);
}

void records_handle(struct control *control, const struct peer *from, const struct message *message)
{
    if (message->type == MESSAGE_FLUSHED)
        control->flushes_done = message->body.serial;
    if (message->type == MESSAGE_OPENED && from->role == ROLE_AUDITD &&
        control->flushes_done < control->flushes_asked)
        ask_for_flush(control);
    waiters_resume(&control->log_waiters);
}
