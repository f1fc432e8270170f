#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/output.h"
#include "cli/wishes.h"
#include "lib/base/text.h"
#include "lib/ipc/message.h"
#include "lib/policy/advice.h"
#include "lib/policy/compile.h"
#include "lib/policy/decide.h"
#include "lib/policy/pattern.h"

/* Prints the warnings, and appends them to `warnings` unless that is NULL. */
static int compile(const struct invocation *invocation, struct policy **policy, json_t *warnings,
                   struct error *error)
{
    CLEANUP(json_release) json_t *source = NULL, *found = json_array();
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(64 * KIB);
    int status = wishes_read_policy(invocation, invocation->operands[0], &source, error);

    if (status == 0)
        status = policy_compile(source, policy, &lines, error);
    for (struct slice rest = buffer_slice(&lines), line; slice_next(&rest, '\n', &line);)
        json_array_append_new(found, json_stringn(line.data, line.size));
    print_warnings(found);
    json_array_extend(warnings, found);
    return status;
}

int command_policy_check(struct invocation *invocation, struct error *error)
{
    CLEANUP(free_pointer) struct policy *policy = NULL;
    CLEANUP(json_release) json_t *warnings = json_array();
    int status = compile(invocation, &policy, warnings, error);
    CLEANUP(json_release)
    json_t *result =
        status < 0 ? json_pack("{sb ss}", "valid", false, "error", error->text)
                   : json_pack("{sb ss si si sO}", "valid", true, "policy", policy->short_digest,
                               "rules", (int)policy->written_rules, "registries",
                               (int)policy->registry_count, "warnings", warnings);

    if (option_value(invocation, OPTION_JSON))
        print_json(result);
    if (status < 0 || option_value(invocation, OPTION_JSON))
        return status;
    print_text(stdout, TINT_NONE, 0, invocation->operands[0]);
    printf(" is valid: %u rule%s, %u registr%s\n", policy->written_rules,
           policy->written_rules == 1 ? "" : "s", policy->registry_count,
           policy->registry_count == 1 ? "y" : "ies");
    return 0;
}

/* Read as a rule is, so that the same spellings work. With no port it is 443. */
static int read_target(const char *text, struct authority *target, struct error *error)
{
    struct pattern pattern;
    struct url url;

    if (url_parse(slice_of(text), &url) == 0) {
        *target = url.authority;
        return 0;
    }
    if (pattern_parse(slice_of(text), &pattern, error) < 0)
        return -EINVAL;

    bool is_address = pattern.scope == SCOPE_RANGE && pattern.range.bits == 128;
    if ((pattern.scope != SCOPE_EXACT && !is_address) || pattern.port_count > 1 ||
        (pattern.port_count == 1 && pattern.ports[0].low != pattern.ports[0].high))
        return FAIL(error, -EINVAL, "'%s' is not one host and port, such as example.com:443", text);
    *target = (struct authority){.port = pattern.port_count ? pattern.ports[0].low : 443};
    if (is_address)
        target->address = pattern.range.first;
    else
        target->name = pattern.name;
    return 0;
}

static int load_settings(const struct invocation *invocation, struct settings *settings,
                         struct error *error)
{
    if (config_load(invocation->config, &settings->config, error) < 0)
        return -EINVAL;
    settings->guard.treated_as_public = settings->config.public_ranges;

    int status = guard_read_host(&settings->config.public_ranges, &settings->guard.host);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot read this host's addresses") : 0;
}

static json_t *describe(const struct authority *target, const struct decision *decision)
{
    const struct reason_facts *reason = reason_describe(decision->reason);
    const char *registry = decision->registry ? decision->registry->name : NULL;
    struct advice advice = advice_for_denial(decision->reason, target, decision->unlisted);
    struct address_text address = address_format(&target->address);
    bool allowed = decision_allows(decision), named = target->name.length > 0;

    if (allowed && named && !registry && !decision->allows_private)
        TEXT_FORMAT(advice.text, "if the name leads to a private address, that is still denied");
    return json_pack("{ss ss si ss* ss* ss* ss* ss*}", "verdict", verdict_name(decision->verdict),
                     named ? "host" : "address", named ? target->name.text : address.text, "port",
                     target->port, "reason", allowed ? NULL : reason->code, "meaning",
                     allowed ? NULL : reason->meaning, "rule", decision->rule, "registry", registry,
                     "note", advice.text[0] ? advice.text : NULL);
}

int command_policy_explain(struct invocation *invocation, struct error *error)
{
    static struct settings settings;
    CLEANUP(free_pointer) struct policy *policy = NULL;
    struct authority target = {0};
    int status = compile(invocation, &policy, NULL, error);

    if (status == 0)
        status = read_target(invocation->operands[1], &target, error);
    if (status == 0)
        status = load_settings(invocation, &settings, error);
    if (status < 0)
        return status;

    const struct judge judge = {policy, &settings.guard, &settings.config.registries};
    struct decision decision = decide_connection(&judge, &target);
    CLEANUP(json_release) json_t *facts = describe(&target, &decision);
    status = decision_allows(&decision) ? 0 : EXIT_DENIED;
    if (option_value(invocation, OPTION_JSON)) {
        print_json(facts);
        return status;
    }
    print_text(stdout, status == 0 ? TINT_GOOD : TINT_BAD, 10, verdict_name(decision.verdict));
    puts(authority_format(&target, 0).text);
    print_members(facts, "reason meaning rule registry note");
    return status;
}

int command_policy_set(struct invocation *invocation, struct error *error)
{
    struct target target = client_sandbox_target(invocation->operands[0], "/policy");
    CLEANUP(json_release) json_t *source = NULL, *sandbox = NULL;
    int status = wishes_read_policy(invocation, invocation->operands[1], &source, error);

    if (status == 0)
        status = client_call(invocation, &(struct request){"PUT", target.text, source, false},
                             &sandbox, error);
    if (status < 0)
        return status;
    print_warnings(json_object_get(sandbox, "warnings"));
    if (option_value(invocation, OPTION_JSON))
        print_json(sandbox);
    else
        printf("%s now has the policy %s\n", json_text(sandbox, "name"),
               json_text(sandbox, "policy"));
    return 0;
}
