#include "control/keys.h"

#include "control/pool.h"
#include "control/steps.h"
#include "control/store.h"
#include "control/waiter.h"
#include "lib/base/clock.h"
#include "lib/policy/describe.h"
#include "lib/policy/environment.h"
#include "lib/tls/trust.h"
#include "lib/worker/vault.h"

static void announce(struct control *control, const struct done_message *answer)
{
    control->key_answer = *answer;
    if (answer->serial >= control->rotation)
        control->rotation = 0;
    waiters_resume(&control->key_waiters);
}

void keys_handle(struct control *control, struct peer *keyd, struct message *message)
{
    if (message->type == MESSAGE_SECRET) {
        ignore_result(vault_take(&control->vault, &message->body.secret));
    } else if (message->type == MESSAGE_DONE && message->body.done.serial == 0) {
        control->has_authority = true;
    } else if (message->type == MESSAGE_DONE) {
        announce(control, &message->body.done);
    } else {
        steps_handle(control, keyd, message);
    }
    if (message->type == MESSAGE_CLOSED) {
        vault_clear(&control->vault, NULL);
        announce(control,
                 &(struct done_message){control->serial, -EPIPE, {"keyd has stopped; try again"}});
    }
}

static uint64_t send_request(struct control *control, enum message_type type, void *body,
                             uint64_t *serial)
{
    struct channel *keyd = worker_channel(&control->worker, ROLE_KEYD, 0);

    *serial = channel_is_open(keyd) ? ++control->serial : 0;
    channel_send(keyd, type, body);
    return *serial;
}

uint64_t keys_send_secret(struct control *control, struct secret_message *secret)
{
    return send_request(control, MESSAGE_SECRET, secret, &secret->serial);
}

uint64_t keys_send_rotation(struct control *control, bool withdraws)
{
    struct rotation_message rotation = {0, store_next_generation(control), withdraws};

    if (rotation.first_generation == 0)
        return 0;
    pool_drain(control);
    return control->rotation = send_request(control, MESSAGE_ROTATE, &rotation, &rotation.serial);
}

json_t *keys_describe_secrets(const struct sandbox *sandbox)
{
    CLEANUP(file_unmap) struct slice mapping = {0};
    const struct policy *policy =
        sandbox->policy->head.secret_count ? policies_map(sandbox->policy, &mapping) : NULL;
    json_t *secrets = policy ? policy_describe_secrets(policy) : json_array(), *each;
    size_t i;

    json_array_foreach(secrets, i, each) {
        const struct secret *kept = vault_find(&sandbox->control->vault, sandbox->link.handle,
                                               &sandbox->policy->head.secrets[i].binding);
        json_object_update_new(
            each,
            json_pack("{sb ss?}", "available", kept != NULL, "until",
                      kept && kept->expires_us ? timestamp_format(kept->expires_us).text : NULL));
    }
    return secrets;
}

json_t *keys_locate(const struct control *control, uint32_t generation, const char *file)
{
    uint32_t first;

    if (trust_find(control->worker.trust, generation, &first) < 0)
        return NULL;
    return json_sprintf("%s/" TRUST_DIRECTORY "/%s/%s", control->worker.settings->state_directory,
                        trust_name_for(first).text, file);
}

void keys_add_environment(const struct sandbox *sandbox, json_t *variables)
{
    const bool is_vm = sandbox->link.kind == LINK_VM;
    const uint32_t generation = sandbox->link.handle.generation;
    const struct digest seed = sandbox_token_digest(sandbox);
    CLEANUP(file_unmap) struct slice mapping = {0};
    const struct policy *policy =
        sandbox->policy->head.secret_count ? policies_map(sandbox->policy, &mapping) : NULL;
    CLEANUP(json_release) json_t *own = json_object();
    CLEANUP(json_release)
    json_t *bundle = is_vm ? json_string(TRUST_GUEST_SYSTEM_BUNDLE)
                           : keys_locate(sandbox->control, generation, TRUST_BUNDLE);
    CLEANUP(json_release)
    json_t *store = is_vm ? json_string(TRUST_GUEST_DIRECTORY "/" TRUST_JAVA_STORE)
                          : keys_locate(sandbox->control, generation, TRUST_JAVA_STORE);

    if (bundle && store)
        environment_add_trust(own, json_string_value(bundle), json_string_value(store));
    if (policy)
        environment_add_secrets(own, policy, &seed);
    json_object_update_missing(variables, own);
}
