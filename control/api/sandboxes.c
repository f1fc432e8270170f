#include "control/api/sandboxes.h"

#include "control/api/images.h"
#include "control/store.h"
#include "lib/ipc/keeper.h"
#include "lib/policy/compile.h"

void sandboxes_list(struct call *call)
{
    json_t *all = json_array();

    SANDBOXES_EACH(link, call->control)
        json_array_append_new(all, sandbox_describe(sandbox_of(link)));
    call_reply(call, 200, json_pack("{so}", "sandboxes", all));
}

void sandboxes_get(struct call *call)
{
    if (call_find_sandbox(call))
        call_reply(call, 200, sandbox_describe(call->sandbox));
}

static void finish_deleting(struct call *call)
{
    call_reply_nothing(call);
}

void sandboxes_delete(struct call *call)
{
    call->sandbox = sandbox_find(call->control, call->parameters[0]);
    if (!call->sandbox) {
        call_reply_nothing(call);
        return;
    }
    sandbox_remove(call->sandbox);
    call_wait(call, &call->sandbox->waiters, finish_deleting, CALL_WAIT_MS);
}

static bool check_registries(struct call *call)
{
    const struct policy *head = &call->policy->head;

    for (uint32_t i = 0; i < head->registry_count; i++) {
        const char *name = head->registries[i];
        if (registries_find(&control_config(call->control)->registries, name))
            continue;
        call_fail(call, PROBLEM_REGISTRY_UNKNOWN,
                  "no address is known for the registry '%s'; add to the config: "
                  "registries: {%s: {type: apt, url: \"http://mirror.example/debian\"}}",
                  name, name);
        return false;
    }
    return true;
}

/* True once `call->policy` is compiled and fit for use. Else the call has failed, or waits. */
static bool obtain_policy(struct call *call, const json_t *source, call_step *again)
{
    if (!call->policy) {
        CLEANUP(json_release) json_t *empty = json_object();
        CLEANUP(free_pointer)
        char *text = policy_source_text(source && !json_is_null(source) ? source : empty);
        call->policy = text ? policies_acquire(call->control, text) : NULL;
    }
    if (!call->policy)
        call_fail(call, PROBLEM_UNAVAILABLE, "there is no memory for the policy");
    else if (!call->policy->compiled)
        call_wait(call, &call->policy->waiters, again, CALL_WAIT_MS);
    else if (call->policy->broken)
        call_fail(call, call->policy->block < 0 ? PROBLEM_UNAVAILABLE : PROBLEM_BAD_POLICY, "%s",
                  call->policy->error.text);
    else
        return check_registries(call);
    return false;
}

static void fail_for_removal(struct call *call)
{
    const struct sandbox *sandbox = call->sandbox;
    const char *meaning = reason_describe(sandbox->reason)->meaning;
    bool by_user = sandbox->link.kind == LINK_NETNS && sandbox->reason == REASON_LINK_FAILED &&
                   (sandbox->failure == -EINVAL || sandbox->failure == -ENOENT);

    if (sandbox->reason == REASON_NONE)
        call_fail(call, PROBLEM_WRONG_STATE, "the sandbox was removed");
    else if (by_user)
        call_fail(call, PROBLEM_BAD_NAMESPACE, "%s", sandbox->detail ? sandbox->detail : meaning);
    else
        call_fail(call, PROBLEM_START_FAILED, "%s%s%s", meaning, sandbox->detail ? ": " : "",
                  sandbox->detail ? sandbox->detail : "");
}

static void reply_with_warnings(struct call *call, unsigned status)
{
    struct slice rest = buffer_slice(&call->policy->warnings), line;
    json_t *facts = sandbox_describe(call->sandbox), *warnings = json_array();

    while (slice_next(&rest, '\n', &line))
        if (line.size > 0)
            json_array_append_new(warnings, json_stringn(line.data, line.size));
    if (call->sandbox->accel == ACCEL_EMULATED &&
        control_config(call->control)->accel == ACCEL_AUTO)
        json_array_append_new(warnings,
                              json_string("KVM does not work here, so the VM is emulated: "
                                          "that is slower, and is no security boundary"));
    json_object_set_new(facts, "warnings", warnings);
    call_reply(call, status, facts);
}

static void finish_creating(struct call *call)
{
    if (call->sandbox->state == SANDBOX_RUNNING)
        reply_with_warnings(call, 201);
    else
        fail_for_removal(call);
}

static void finish_changing(struct call *call)
{
    if (call->sandbox->state == SANDBOX_RUNNING)
        reply_with_warnings(call, 200);
    else
        fail_for_removal(call);
}

static void await_settling(struct call *call, call_step *finish)
{
    if (sandbox_is_settled(call->sandbox))
        finish(call);
    else
        call_wait(call, &call->sandbox->waiters, finish, CALL_WAIT_MS + VM_BOOT_WAIT_MS);
}

static bool choose_address(struct call *call, uint32_t *address)
{
    const struct guest_range *guests = &control_config(call->control)->guests;
    const uint32_t first = guests->first + 2, last = guests->first + guests->size - 2;

    if (*address == 0 && (*address = store_choose_address(call->control)) == 0)
        call_fail(call, PROBLEM_AT_CAPACITY, "every address in network.guest_range is in use");
    else if (*address < first || *address > last)
        call_fail(call, PROBLEM_BAD_REQUEST, "the address must be from %s to %s",
                  ipv4_format(first).text, ipv4_format(last).text);
    else if (store_address_is_taken(call->control, *address))
        call_fail(call, PROBLEM_ADDRESS_TAKEN, "another sandbox has the address %s",
                  ipv4_format(*address).text);
    else
        return true;
    return false;
}

static void create_new(struct call *call, struct spec *spec, const char *settings)
{
    struct control *control = call->control;
    struct error error;

    if (control->by_id.count >= control_config(control)->sandboxes_max) {
        call_fail(call, PROBLEM_AT_CAPACITY,
                  "the gateway has %zu sandboxes, which is its "
                  "limits.sandboxes",
                  control->by_id.count);
    } else if (!choose_address(call, &spec->link.address)) {
        return;
    } else if (policies_store(call->policy, &error) < 0 ||
               sandbox_create(control, spec, settings, call->policy, &call->sandbox, &error) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
    } else {
        await_settling(call, finish_creating);
    }
}

static char *spell_settings(json_t *request)
{
    CLEANUP(json_release) json_t *settings = json_copy(request);

    json_object_del(settings, "policy");
    return json_dumps(settings, JSON_COMPACT | JSON_SORT_KEYS);
}

void sandboxes_create(struct call *call)
{
    struct error error;
    struct spec spec;

    call->sandbox = NULL;
    if (spec_parse(call->body, &spec, &error) < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
        return;
    }
    /* The image comes first, since a registry may be known only from the image. */
    if (spec.link.kind == LINK_VM && !images_exists(call->control, spec.link.image)) {
        call_fail(call, PROBLEM_IMAGE_UNKNOWN,
                  "there is no image '%s'; 'postern image build %s' "
                  "makes it",
                  spec.link.image, spec.link.image);
        return;
    }
    if (!obtain_policy(call, json_object_get(call->body, "policy"), sandboxes_create))
        return;

    CLEANUP(free_pointer) char *settings = spell_settings(call->body);
    struct sandbox *holder = call->sandbox = sandbox_find(call->control, spec.link.identity.name);
    if (!settings)
        call_fail(call, PROBLEM_UNAVAILABLE, "there is no memory for the sandbox");
    else if (!holder)
        create_new(call, &spec, settings);
    else if (holder->state == SANDBOX_REMOVING)
        call_wait(call, &holder->waiters, sandboxes_create, CALL_WAIT_MS);
    else if (strcmp(holder->settings, settings) == 0 && holder->policy == call->policy)
        await_settling(call, finish_changing);
    else
        call_fail(call, PROBLEM_NAME_TAKEN, "a sandbox named '%s' exists, with other settings",
                  spec.link.identity.name);
}

void sandboxes_put_policy(struct call *call)
{
    struct error error;

    if (!call->body) {
        call_fail(call, PROBLEM_BAD_REQUEST, "the body must be a policy; {} allows nothing");
        return;
    }
    if (!obtain_policy(call, call->body, sandboxes_put_policy) || !call_find_sandbox(call))
        return;
    if (call->sandbox->state == SANDBOX_REMOVING)
        call_fail(call, PROBLEM_WRONG_STATE, "the sandbox is being removed");
    else if (policies_store(call->policy, &error) < 0 ||
             sandbox_set_policy(call->sandbox, call->policy, &error) < 0)
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
    else
        await_settling(call, finish_changing);
}
