#include "control/peers/keyd_client.h"

#include "control/base/waiter.h"
#include "control/db/db.h"
#include "control/resources/pool.h"
#include "control/sandbox/reconciler.h"
#include "control/vm/vm.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/policy/describe.h"
#include "lib/policy/environment.h"
#include "lib/tls/trust.h"
#include "lib/worker/vault.h"

#define DAY_US ((uint64_t)86400 * 1000000)
#define CA_RENEWAL_US (365 * DAY_US) /* before it expires, so that no sandbox outlives its CA */
#define CA_WARNING_US (30 * DAY_US)

enum {
    CA_RETRY_MS = 3600000,
    CA_ALERT_EVERY_MS = 86400000,
    SECRETS_SETTLE_MS = 2000, /* in which keyd reads those that come from files */
};

static void alert(struct control *control, const struct identity *identity, enum reason reason,
                  const char *detail)
{
    struct record record;

    record_begin_alert(&record, identity, reason, detail);
    recorder_note(&control->worker.recorder, &record);
    log_line("%s: %s", reason_describe(reason)->meaning, detail);
}

/* Postern's own is renewed. The alert comes for that too, if renewing it keeps failing. */
static void watch_ca(struct control *control)
{
    const bool is_own = control_config(control)->ca_key[0] == '\0';
    const uint64_t now_us = clock_wall_us(), expires_us = control->ca_expires_us;
    char detail[128];

    if (expires_us == 0 || clock_now_ms() < control->ca_check_due_ms ||
        now_us + (is_own ? CA_RENEWAL_US : CA_WARNING_US) < expires_us)
        return;

    const bool has_tried = control->ca_check_due_ms > 0;
    control->ca_check_due_ms = clock_now_ms() + (is_own ? CA_RETRY_MS : CA_ALERT_EVERY_MS);
    if (is_own && keys_send_rotation(control, false) != 0) {
        struct record record;
        record_begin(&record, RECORD_GATEWAY, NULL);
        record_add_text(&record, FIELD_EVENT, "ca_renew");
        recorder_note(&control->worker.recorder, &record);
    }
    if ((is_own && !has_tried) || now_us + CA_WARNING_US < expires_us)
        return;
    TEXT_FORMAT(detail, "%s %s at %s", is_own ? "the gateway's CA" : "tls.ca",
                now_us < expires_us ? "expires" : "expired", timestamp_format(expires_us).text);
    alert(control, NULL, REASON_CA_EXPIRING, detail);
}

static void alert_of_missing_secrets(const struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *secrets = keyd_client_describe_secrets(sandbox);
    const json_t *each;
    size_t i;
    char detail[KIB / 2];

    json_array_foreach(secrets, i, each) {
        if (json_is_true(json_object_get(each, "available")))
            continue;
        TEXT_FORMAT(detail, "supply it with: postern secret set %s %s", sandbox->link.identity.name,
                    json_text(each, "env"));
        alert(sandbox->control, &sandbox->link.identity, REASON_SECRET_UNAVAILABLE, detail);
    }
}

/* Once after each start, for the sandboxes that it has restored. A reboot loses their values. */
static void watch_secrets(struct control *control)
{
    if (control->has_checked_secrets || !control_is_serving(control))
        return;
    if (control->secrets_check_due_ms == 0)
        control->secrets_check_due_ms = clock_now_ms() + SECRETS_SETTLE_MS;
    if (clock_now_ms() < control->secrets_check_due_ms)
        return;
    control->has_checked_secrets = true;
    SANDBOXES_EACH(link, control) {
        const struct sandbox *each = sandbox_of(link);
        if (each->state == SANDBOX_RUNNING && each->created_us < control->started_us &&
            (!each->vm || each->vm->report.state != VM_ENDED))
            alert_of_missing_secrets(each);
    }
}

void keys_watch(struct control *control)
{
    watch_ca(control);
    watch_secrets(control);
}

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
    } else if (message->type == MESSAGE_CA_EXPIRY) {
        control->ca_expires_us = message->body.serial;
        watch_ca(control);
    } else if (message->type == MESSAGE_DONE && message->body.done.serial == 0) {
        control->has_authority = true;
    } else if (message->type == MESSAGE_DONE) {
        announce(control, &message->body.done);
    } else {
        steps_handle(control, keyd, message);
    }
    if (message->type == MESSAGE_CLOSED) {
        vault_clear(&control->vault, NULL);
        announce(control, &(struct done_message){
                              control->serial, -EPIPE, {.text = "keyd has stopped; try again"}});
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

json_t *keyd_client_describe_secrets(const struct sandbox *sandbox)
{
    CLEANUP(file_unmap) struct slice mapping = {0};
    const struct policy *policy =
        sandbox->policy->head.secret_count ? cached_policy_map(sandbox->policy, &mapping) : NULL;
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

json_t *sandbox_locate_trust_file(const struct control *control, uint32_t generation,
                                  const char *file)
{
    uint32_t first;

    if (trust_find(control->worker.trust, generation, &first) < 0)
        return NULL;
    return json_sprintf("%s/" TRUST_DIRECTORY "/%s/%s", control->worker.settings->state_directory,
                        trust_name_for(first).text, file);
}

void sandbox_add_environment(const struct sandbox *sandbox, json_t *variables)
{
    const bool is_vm = sandbox->link.kind == LINK_VM;
    const uint32_t generation = sandbox->link.handle.generation;
    const struct digest seed = sandbox_token_digest(sandbox);
    CLEANUP(file_unmap) struct slice mapping = {0};
    const struct policy *policy =
        sandbox->policy->head.secret_count ? cached_policy_map(sandbox->policy, &mapping) : NULL;
    CLEANUP(json_release) json_t *own = json_object();
    CLEANUP(json_release)
    json_t *bundle = is_vm ? json_string(TRUST_GUEST_SYSTEM_BUNDLE)
                           : sandbox_locate_trust_file(sandbox->control, generation, TRUST_BUNDLE);
    CLEANUP(json_release)
    json_t *store = is_vm
                        ? json_string(TRUST_GUEST_DIRECTORY "/" TRUST_JAVA_STORE)
                        : sandbox_locate_trust_file(sandbox->control, generation, TRUST_JAVA_STORE);

    if (bundle && store)
        environment_add_trust(own, json_string_value(bundle), json_string_value(store));
    if (policy)
        environment_add_secrets(own, policy, &seed);
    json_object_update_missing(variables, own);
}
