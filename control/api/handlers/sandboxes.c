#include "control/api/handlers/sandboxes.h"

#include "control/api/handlers/policies.h"
#include "control/api/handlers/status.h"
#include "control/api/handlers/work.h"
#include "control/db/db.h"
#include "control/peers/keyd_client.h"
#include "control/resources/capacity.h"
#include "control/resources/pool.h"
#include "control/sandbox/policy_refresh.h"
#include "control/sandbox/quarantine.h"
#include "control/sandbox/report.h"
#include "control/storage/images.h"
#include "control/vm/launch_resolve.h"
#include "control/vm/work.h"
#include "lib/policy/compile.h"
#include "lib/tls/trust.h"

void sandboxes_list(struct api_call *call)
{
    json_t *all = json_array();

    SANDBOXES_EACH(link, call->control)
        if (!sandbox_of(link)->is_spare &&
            (!call->caller.tenant[0] ||
             strcmp(sandbox_of(link)->link.identity.tenant, call->caller.tenant) == 0))
            json_array_append_new(all, sandbox_describe(sandbox_of(link)));
    call_reply(call, 200, json_pack("{so}", "sandboxes", all));
}

static void reply_with_usage(struct api_call *call)
{
    const struct usage *usage = &call->sandbox->usage;
    json_t *facts = sandbox_describe(call->sandbox);
    json_t *used = json_pack("{sI sI}", "bytes_up", (json_int_t)usage->uploaded, "bytes_down",
                             (json_int_t)usage->downloaded);

    if (call->sandbox->vm)
        json_object_update_new(used,
                               json_pack("{sI sI sI}", "cpu_ms", (json_int_t)usage->cpu_us / 1000,
                                         "memory_peak", (json_int_t)usage->memory_peak,
                                         "disk_written", (json_int_t)usage->disk_written));
    json_object_set_new(facts, "usage", used);
    json_object_set_new(facts, "secrets", keyd_client_describe_secrets(call->sandbox));
    call_reply(call, 200, facts);
}

void sandboxes_get(struct api_call *call)
{
    if (!call_find_sandbox(call))
        return;
    channel_send(control_supervisor(call->control), MESSAGE_LINK_MEASURE, &call->sandbox->link);
    call_wait(call, &call->sandbox->usage_waiters, reply_with_usage, CALL_WAIT_MS);
}

static void remove_now(struct api_call *call)
{
    sandbox_remove(call->sandbox);
    call_wait(call, &call->sandbox->waiters, call_reply_no_content, CALL_WAIT_MS);
}

/* 1, 0, or -1 if it is neither true nor false. */
static int read_switch(const json_t *parameters, const char *name)
{
    const char *value = json_text(parameters, name);

    if (strcmp(value, "true") == 0)
        return 1;
    return !json_object_get(parameters, name) || strcmp(value, "false") == 0 ? 0 : -1;
}

void sandboxes_delete(struct api_call *call)
{
    CLEANUP(json_release)
    json_t *parameters = call_read_query(call, "release force keep_quarantine");
    const int releases = read_switch(parameters, "release"),
              forces = read_switch(parameters, "force"),
              keeps_quarantine = read_switch(parameters, "keep_quarantine");

    if (!parameters)
        return;
    if (releases < 0 || forces < 0 || keeps_quarantine < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST,
                  "release, force and keep_quarantine are true or false");
    } else if (releases && call->caller.role != CALLER_OPERATOR) {
        call_fail(call, PROBLEM_FORBIDDEN, "only the operator may open a namespace or a tap");
    } else if (!call_find_optional_sandbox(call)) {
        return;
    } else if (!call->sandbox) {
        call_reply_no_content(call);
    } else if (call->sandbox->link.kind == LINK_SOURCE) {
        call_fail(call, PROBLEM_WRONG_STATE,
                  "it is one of the config's sources; remove it there and send "
                  "SIGHUP, or quarantine it");
    } else if (!keeps_quarantine && call->caller.role == CALLER_OPERATOR &&
               quarantine_forget(call->sandbox) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot end its quarantine: %s",
                  database_failure(call->control->database));
    } else {
        if (releases)
            call->sandbox->link.release = RELEASE_ALWAYS;
        if (forces)
            remove_now(call);
        else
            work_require_none(call, remove_now);
    }
}

static void fail_for_removal(struct api_call *call)
{
    const struct sandbox *sandbox = call->sandbox;
    const char *meaning = reason_describe(sandbox->reason)->meaning;
    bool by_user = sandbox->reason == REASON_LINK_FAILED &&
                   (sandbox->failure == -EINVAL || sandbox->failure == -ENOENT);

    if (sandbox->reason == REASON_NONE)
        call_fail(call, PROBLEM_WRONG_STATE, "the sandbox was removed");
    else if (by_user)
        call_fail(call, sandbox->link.kind == LINK_TAP ? PROBLEM_BAD_DEVICE : PROBLEM_BAD_NAMESPACE,
                  "%s", sandbox->detail ? sandbox->detail : meaning);
    else
        call_fail(call, PROBLEM_START_FAILED, "%s%s%s", meaning, sandbox->detail ? ": " : "",
                  sandbox->detail ? sandbox->detail : "");
}

/* Only its maker is told the token, in the answer to the making. */
static void add_proxy_url(const struct sandbox *sandbox, json_t *facts)
{
    static const char *const variables[] = {"http_proxy", "https_proxy", "HTTP_PROXY",
                                            "HTTPS_PROXY"};
    const struct config *config = control_config(sandbox->control);
    struct authority door = {.address = config->listen.proxy.address,
                             .port = config->listen.proxy.port};
    bool is_any = address_is_ipv4(&door.address)
                      ? address_to_ipv4(&door.address) == 0
                      : address_equal(&door.address, &(struct address){{0}});

    if (is_any && name_parse(slice_of(config->gateway_name), &door.name) < 0)
        door.address = address_from_ipv4(IPV4(127, 0, 0, 1));
    json_object_set_new(
        facts, "proxy_url",
        json_sprintf("http://postern:%s@%s", sandbox->token, authority_format(&door, 0).text));
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        json_object_set(json_object_get(facts, "env"), variables[i],
                        json_object_get(facts, "proxy_url"));
}

static void add_environment(const struct sandbox *sandbox, json_t *facts)
{
    json_object_update_new(
        facts, json_pack("{s{} so? so}", "env", "ca_bundle",
                         sandbox_locate_trust_file(sandbox->control,
                                                   sandbox->link.handle.generation, TRUST_BUNDLE),
                         "secrets", keyd_client_describe_secrets(sandbox)));
    sandbox_add_environment(sandbox, json_object_get(facts, "env"));
}

static void reply_with_warnings(struct api_call *call, unsigned status)
{
    struct slice rest = buffer_slice(&call->policy->warnings), line;
    json_t *facts = sandbox_describe(call->sandbox), *warnings = json_array();

    while (slice_next(&rest, '\n', &line))
        if (line.size > 0)
            json_array_append_new(warnings, json_stringn(line.data, line.size));
    if (call->sandbox->vm && call->sandbox->vm->report.lacks_cgroups)
        json_array_append_new(warnings, json_string("this host gives the VM no cgroups, so only "
                                                    "its sizes limit it; see 'postern doctor'"));
    if (call->sandbox->vm && call->sandbox->vm->report.accel == ACCEL_EMULATED &&
        control_config(call->control)->vm.accel == ACCEL_AUTO)
        json_array_append_new(warnings,
                              json_string("KVM does not work here, so the VM is emulated: "
                                          "that is slower, and is no security boundary"));
    if (call->policy->head.udp.count > 0 && !link_is_in_yard(call->sandbox->link.kind))
        json_array_append_new(
            warnings, json_string("UDP rules work only in the yard; here UDP stays refused"));
    if (status == 201 && call->policy->head.quarantined)
        json_array_append_new(warnings,
                              json_string("it starts in quarantine, since that was not lifted when "
                                          "it was last attached; 'postern policy set' lifts it"));
    json_object_set_new(facts, "warnings", warnings);
    add_environment(call->sandbox, facts);
    if (!slice_is(call->exchange->request.method, "POST"))
        policies_add_narrower(call, facts);
    else if (call->sandbox->link.kind == LINK_CLIENT)
        add_proxy_url(call->sandbox, facts);
    call_reply(call, status, facts);
}

static void finish_creating(struct api_call *call)
{
    if (call->sandbox->state == SANDBOX_RUNNING)
        reply_with_warnings(call, 201);
    else
        fail_for_removal(call);
}

/* Its caller is told that there is none, and so would never remove it. */
static void abandon_creating(struct api_call *call)
{
    sandbox_fail(call->sandbox, REASON_TIMEOUT, -ETIMEDOUT, "it was not ready in time");
    fail_for_removal(call);
}

static void finish_changing(struct api_call *call)
{
    if (call->sandbox->state == SANDBOX_RUNNING)
        reply_with_warnings(call, 200);
    else
        fail_for_removal(call);
}

static void await_settling(struct api_call *call, call_step *finish)
{
    if (sandbox_is_settled(call->sandbox))
        finish(call);
    else
        call_wait(call, &call->sandbox->waiters, finish, CALL_WAIT_MS + VM_BOOT_WAIT_MS);
}

void sandboxes_reply_when_settled(struct api_call *call)
{
    await_settling(call, finish_changing);
}

/* A guest with fixed settings may have any address that the yard can route to it. */
static bool suits_tap(const struct config *config, uint32_t ipv4)
{
    static const struct guard fixed_ranges_only;
    const struct address address = address_from_ipv4(ipv4);

    return ipv4 != config_gateway_address(config) && ipv4 < IPV4(224, 0, 0, 0) &&
           !ipv4_is_stand_in(ipv4) &&
           (guard_classify(&fixed_ranges_only, &address) != ADDRESS_SPECIAL ||
            ipv4 >> 16 == IPV4(169, 254, 0, 0) >> 16);
}

static bool choose_address(struct api_call *call, struct link_message *link)
{
    uint32_t *address = &link->address;
    const uint32_t first = control_first_address(call->control);
    const uint32_t last = control_last_address(call->control);

    if (*address == 0 && (*address = store_choose_address(call->control)) == 0)
        call_fail(call, PROBLEM_AT_CAPACITY, "every address in network.guest_range is in use");
    else if ((*address < first || *address > last) &&
             !(link->kind == LINK_TAP && suits_tap(control_config(call->control), *address)))
        call_fail(call, PROBLEM_BAD_REQUEST, "the address must be from %s to %s",
                  ipv4_format(first).text, ipv4_format(last).text);
    else if (store_address_is_taken(call->control, *address))
        call_fail(call, PROBLEM_ADDRESS_TAKEN, "another sandbox has the address %s",
                  ipv4_format(*address).text);
    else
        return true;
    return false;
}

static bool take_volumes(struct api_call *call, struct sandbox_spec *spec)
{
    struct error error;
    const enum api_problem problem = launch_take_volumes(call->control, spec, &error);

    if (problem != NO_PROBLEM)
        call_fail(call, problem, "%s", error.text);
    return problem == NO_PROBLEM;
}

static void create_new(struct api_call *call, struct sandbox_spec *spec, const char *settings)
{
    struct control *control = call->control;
    struct error error;
    const enum api_problem problem =
        spec->link.kind == LINK_VM ? launch_resolve(control, call->body, spec, &error) : NO_PROBLEM;
    struct sandbox *spare = problem == NO_PROBLEM ? pool_find(control, spec) : NULL;

    if (problem != NO_PROBLEM) {
        call_fail(call, problem, "%s", error.text);
    } else if (site_check_ceilings(control, spec->link.identity.tenant, &error) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s",
                  call->caller.tenant[0] ? "a ceiling is not valid" : error.text);
    } else if (!capacity_has_room(call, spec) || !call_require_audit_log(call) ||
               (!spare && link_is_in_yard(spec->link.kind) && !choose_address(call, &spec->link)) ||
               !take_volumes(call, spec)) {
        return;
    } else if (policy_store_save(call->policy, &error) < 0 ||
               (spare ? sandbox_adopt(call->sandbox = spare, spec, settings, call->policy, &error)
                      : sandbox_create(control, spec, settings, call->policy, &call->sandbox,
                                       &error)) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
    } else {
        await_settling(call, finish_creating);
        call->on_timeout = call->deadline_ms != 0 ? abandon_creating : NULL;
    }
}

/* The policy as it was asked for, so that a repeat is known for one after live changes too. */
static char *spell_settings(json_t *request)
{
    CLEANUP(json_release) json_t *settings = json_copy(request);
    CLEANUP(free_pointer) char *policy = policy_source_text(json_object_get(request, "policy"));
    struct digest digest = digest_of(slice_of(policy));

    json_object_set_new(settings, "policy", json_string(digest_format(&digest).text));
    return json_dumps(settings, JSON_COMPACT | JSON_SORT_KEYS);
}

static bool is_callers_to_ask(struct api_call *call, const struct link_message *link)
{
    const char *tenant = call->caller.tenant;
    const char *image = link->kind == LINK_VM ? launch_image_name(call->body) : NULL;
    CLEANUP(json_release)
    json_t *manifest = image ? images_read(call->control, image, IMAGE_MANIFEST) : NULL;

    if (link->kind == LINK_SOURCE)
        call_fail(call, PROBLEM_BAD_REQUEST, "sources come only from the config");
    else if (tenant[0] &&
             (strcmp(link->identity.tenant, tenant) != 0 || link->netns[0] || link->address))
        call_fail(call, PROBLEM_FORBIDDEN,
                  "a tenant's token can name no other tenant, namespace, tap or address");
    else if (link->kind == LINK_CLIENT && control_config(call->control)->listen.proxy.port == 0)
        call_fail(call, PROBLEM_WRONG_STATE,
                  "the gateway has no proxy for clients; add to its config: "
                  "listen: {proxy: \"127.0.0.1:3128\"}");
    else if (image && !manifest)
        call_fail(call, PROBLEM_IMAGE_UNKNOWN,
                  "there is no image '%s'; 'postern image build %s' makes it", image, image);
    else
        return true;
    return false;
}

/* It gives way once it is known to have no work. Either way the call then starts afresh. */
static void create_in_place_of(struct api_call *call, struct sandbox *lingering)
{
    struct keeper_request *check =
        work_state_of(lingering->vm) == WORK_UNKNOWN && lingering->state == SANDBOX_RUNNING
            ? work_request_fingerprint(lingering, &(struct error){0})
            : NULL;

    if (check) {
        call_wait(call, &check->waiters, sandboxes_create, CALL_WAIT_MS + VM_BOOT_WAIT_MS);
    } else if (work_state_of(lingering->vm) == WORK_NONE || lingering->state == SANDBOX_REMOVING) {
        sandbox_remove(lingering);
        call_wait(call, &lingering->waiters, sandboxes_create, CALL_WAIT_MS);
    } else {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s is in the way, and cannot be read just now",
                  lingering->link.identity.name);
    }
}

void sandboxes_create(struct api_call *call)
{
    struct error error;
    CLEANUP(sandbox_spec_release) struct sandbox_spec spec = {0};

    call->sandbox = NULL;
    if (call->caller.tenant[0] && !json_text(call->body, "tenant")[0])
        json_object_set_new(call->body, "tenant", json_string(call->caller.tenant));
    if (sandbox_spec_parse(call->body, &spec, &error) < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
        return;
    }
    /* Nothing else that it makes is of any use after a reboot. */
    call->must_be_durable = spec.link.kind == LINK_CLIENT || body_get(call->body, "volumes");
    /* The image comes before the policy, since a registry may be known only from the image. */
    if (!is_callers_to_ask(call, &spec.link) ||
        !policies_obtain(call, json_object_get(call->body, "policy"),
                         spec.link.kind != LINK_VM && quarantine_applies(call->control, call->body),
                         sandboxes_create))
        return;

    CLEANUP(free_pointer) char *settings = spell_settings(call->body);
    struct sandbox *holder = call->sandbox =
        sandbox_find_named(call->control, spec.link.identity.name, spec.link.identity.tenant);
    struct sandbox *lingering = capacity_find_evictable(call, &spec);
    if (!settings)
        call_fail(call, PROBLEM_UNAVAILABLE, "there is no memory for the sandbox");
    else if (lingering && (!holder || holder == lingering))
        create_in_place_of(call, lingering);
    else if (!holder && call->control->rotation) /* or it might be given one CA and shown another */
        call_wait(call, &call->control->key_waiters, sandboxes_create, CALL_WAIT_MS);
    else if (!holder)
        create_new(call, &spec, settings);
    else if (holder->state == SANDBOX_REMOVING)
        call_wait(call, &holder->waiters, sandboxes_create, CALL_WAIT_MS);
    else if (strcmp(holder->settings, settings) == 0)
        await_settling(call, finish_changing);
    else if (holder->vm && holder->vm->report.state == VM_ENDED &&
             work_state_of(holder->vm) == WORK_WAITING)
        call_fail(call, PROBLEM_NAME_TAKEN,
                  "a sandbox named '%1$s' is kept for its work; get that with 'postern workspace "
                  "pull %1$s', or discard it with 'postern rm --force %1$s'",
                  spec.link.identity.name);
    else
        call_fail(call, PROBLEM_NAME_TAKEN, "a sandbox named '%s' exists, with other settings",
                  spec.link.identity.name);
}
