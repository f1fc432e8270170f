/*
 * `postern policy check`, `explain`, `show` and `ls`. They need no gateway, except to show the
 * policy of a running sandbox.
 */
#include "cli/api/client.h"
#include "cli/api/request_body.h"
#include "cli/base/local_config.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "lib/base/text.h"
#include "lib/policy/describe/advice.h"
#include "lib/policy/describe/describe.h"
#include "lib/policy/secret.h"

static int compile_operand(const struct invocation *invocation, struct policy **policy,
                           json_t *warnings, struct error *error)
{
    CLEANUP(json_release) json_t *source = NULL;
    int status = body_build_policy(invocation, invocation->operands[0], &source, error);

    if (status == 0)
        status = local_config_compile_policy(invocation, source, policy, warnings, error);
    print_warnings(warnings);
    return status == 0 ? 0 : MIN(status, -1);
}

int command_policy_check(struct invocation *invocation, struct error *error)
{
    CLEANUP(free_pointer) struct policy *policy = NULL;
    CLEANUP(json_release) json_t *warnings = json_array();
    int status = compile_operand(invocation, &policy, warnings, error);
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
    print_text(stdout, COLOUR_NONE, 0, invocation->operands[0]);
    printf(" is valid: %u rule%s, %u registr%s\n", policy->written_rules,
           policy->written_rules == 1 ? "" : "s", policy->registry_count,
           policy->registry_count == 1 ? "y" : "ies");
    return 0;
}

/* The connection or request that `policy explain` is asked about. */
struct explain_query {
    struct authority target;
    bool udp;
    struct slice method, path; /* empty for a connection */
};

/*
 * Parses the target with the rule parser, so that the same spellings work. The default port is 443.
 */
static int read_target(struct slice text, struct explain_query *query, struct error *error)
{
    struct authority *target = &query->target;
    const char *slash = memchr(text.data, '/', text.size);
    struct pattern pattern;
    struct url url;

    if (url_parse(text, &url) == 0) {
        *target = url.authority;
        query->path = url.path;
        return 0;
    }
    if (slash && (pattern_parse(text, &pattern, error) < 0 || pattern.path[0])) {
        query->path = slice_skip(text, (size_t)(slash - text.data));
        text.size -= query->path.size;
    }
    if (pattern_parse(text, &pattern, error) < 0)
        return -EINVAL;

    bool is_address = pattern.scope == SCOPE_RANGE && pattern.range.bits == 128;
    if ((pattern.scope != SCOPE_EXACT && !is_address) || pattern.port_count > 1 ||
        (pattern.port_count == 1 && pattern.ports[0].low != pattern.ports[0].high))
        return FAIL(error, -EINVAL, "'%.*s' is not one host and port, such as example.com:443",
                    SLICE_ARGS(text));
    *target = (struct authority){.port = pattern.port_count ? pattern.ports[0].low : 443};
    query->udp = pattern.udp;
    if (is_address)
        target->address = pattern.range.first;
    else
        target->name = pattern.name;
    return 0;
}

static int read_query(const struct invocation *invocation, struct explain_query *query,
                      struct error *error)
{
    struct slice text = slice_of(invocation->operands[1]), first, rest;

    query->method = slice_of(option_value(invocation, OPTION_METHOD));
    if (slice_cut(text, ' ', &first, &rest) && method_find(first) != METHOD_OTHER) {
        query->method = first;
        text = slice_trim(rest);
    }
    if (read_target(text, query, error) < 0)
        return -EINVAL;
    slice_cut(query->path, '#', &query->path, NULL);
    slice_cut(query->path, '?', &query->path, NULL);
    if (query->method.size + query->path.size > 0) {
        query->method = query->method.size ? query->method : SLICE("GET");
        query->path = query->path.size ? query->path : SLICE("/");
    }
    return 0;
}

static int compile_ceiling(const struct invocation *invocation, const char *reference,
                           struct policy **ceiling, struct error *error)
{
    CLEANUP(json_release) json_t *source = json_pack("{s[s]}", "extends", reference);
    int status =
        reference[0] ? local_config_compile_policy(invocation, source, ceiling, NULL, error) : 0;

    return status < 0 ? FAIL_CONTEXT(error, status, "the ceiling") : 0;
}

static json_t *list_secrets(const struct policy *policy, uint16_t secrets)
{
    char storage[POLICY_SECRETS_MAX * (SECRET_NAME_MAX + 1)];
    struct buffer names = BUFFER_IN(storage);

    secrets_write_names(policy, secrets, &names);
    return secrets ? json_string(buffer_text(&names)) : NULL;
}

static const char *name_outcome(const struct decision *decision)
{
    return decision->asks && decision_allows(decision) ? "ask" : verdict_name(decision->verdict);
}

static json_t *describe_decision(const struct explain_query *query, const struct policy *policy,
                                 const struct decision *decision)
{
    const struct authority *target = &query->target;
    const struct reason_info *reason = reason_describe(decision->reason);
    const char *registry = decision->registry ? decision->registry->name : NULL;
    struct advice advice = decision->reason == REASON_REQUEST_NOT_ALLOWED
                               ? advice_for_request(target, query->method, query->path)
                               : advice_for_denial(decision->reason, target, decision->unlisted);
    struct address_text address = address_format(&target->address);
    bool allowed = decision->verdict == VERDICT_ALLOW, named = target->name.length > 0;

    if (allowed && decision->by_request && query->method.size == 0)
        TEXT_FORMAT(
            advice.text,
            "each request is judged by its method and path; ask about a URL, with --method");
    else if (allowed && named && !registry && decision->destination == DESTINATION_EXTERNAL &&
             !(decision->allows_private & 1))
        TEXT_FORMAT(advice.text, "if the name leads to a private address, that is still denied");
    return json_pack("{ss ss si ss* ss* ss* ss* ss* so* ss*}", "verdict", name_outcome(decision),
                     named ? "host" : "address", named ? target->name.text : address.text, "port",
                     target->port, "reason", allowed ? NULL : reason->code, "meaning",
                     allowed ? NULL : reason->meaning, "rule", decision->rule, "registry", registry,
                     "tls", decision_allows(decision) && decision->inspects ? "inspected" : NULL,
                     "secret",
                     list_secrets(policy, decision_allows(decision) ? decision->secrets : 0),
                     "note", advice.text[0] ? advice.text : NULL);
}

int command_policy_explain(struct invocation *invocation, struct error *error)
{
    CLEANUP(free_pointer)
    struct policy *policy = NULL, *site_ceiling = NULL, *tenant_ceiling = NULL;
    const char *tenant_name = option_value(invocation, OPTION_TENANT);
    const struct settings *settings;
    struct explain_query query = {0};
    int status = local_config_read_settings(invocation, &settings, error);
    const struct tenant *tenant =
        tenant_name ? config_find_tenant(&settings->config, tenant_name) : NULL;

    if (status == 0)
        status = compile_operand(invocation, &policy, NULL, error);
    if (status == 0)
        status = read_query(invocation, &query, error);
    if (status == 0)
        status = compile_ceiling(invocation, settings->config.ceiling, &site_ceiling, error);
    if (status == 0 && tenant)
        status = compile_ceiling(invocation, tenant->ceiling, &tenant_ceiling, error);
    if (status < 0)
        return status;

    const struct eval_context context = {{policy, site_ceiling, tenant_ceiling},
                                         &settings->address_filter,
                                         &settings->config.registries,
                                         query.udp,
                                         tenant_name};
    struct decision decision = decide_connection(&context, &query.target);
    if (decision_allows(&decision) && decision.by_request && query.method.size > 0)
        decision = decide_method_and_path(&context, &query.target, query.method, query.path);

    CLEANUP(json_release) json_t *description = describe_decision(&query, policy, &decision);
    status = decision_allows(&decision) ? 0 : EXIT_DENIED;
    if (option_value(invocation, OPTION_JSON)) {
        print_json(description);
        return status;
    }
    print_text(stdout, status == 0 ? COLOUR_GOOD : COLOUR_BAD, 9, name_outcome(&decision));
    putchar(' ');
    puts(authority_format(&query.target, 0).text);
    print_members(description, "reason meaning rule registry tls secret note");
    return status;
}

/* Looks for a file, then a named policy, then a running sandbox with that name. */
static int describe_policy(struct invocation *invocation, json_t **description, struct error *error)
{
    const char *reference = invocation->operands[0];
    CLEANUP(free_pointer) struct policy *policy = NULL;
    CLEANUP(json_release) json_t *warnings = json_array();
    struct api_target target = client_sandbox_target(reference, "/policy");
    const json_t *policies;
    int status = local_config_read_policies(invocation, &policies, error);

    if (status == 0 && !local_config_is_policy_file(invocation, reference) &&
        !json_object_get(policies, reference) &&
        client_get(invocation, target.text, description, error) == 0)
        return 0;
    if (status == 0)
        status = compile_operand(invocation, &policy, warnings, error);
    if (status == 0 && !(*description = policy_describe(policy, POLICY_RULES_MAX)))
        return FAIL_MEMORY(error);
    return status;
}

int command_policy_show(struct invocation *invocation, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(256 * MIB);
    CLEANUP(json_release) json_t *description = NULL;
    int status = describe_policy(invocation, &description, error);

    if (status < 0)
        return status;
    if (option_value(invocation, OPTION_JSON)) {
        print_json(description);
        return 0;
    }
    policy_write_description(description, &text);
    if (!buffer_text(&text))
        return FAIL_MEMORY(error);
    fputs(buffer_text(&text), stdout);
    return 0;
}

/* A policy's summary is its first line, if that is a comment. */
static json_t *describe_entry(const char *name, const json_t *entry)
{
    struct slice line = slice_of(json_text(entry, "text"));
    char summary[160];

    slice_cut(line, '\n', &line, NULL);
    text_copy_printable(summary, sizeof(summary),
                        slice_strip_prefix(&line, "#") ? slice_trim(line)
                                                       : slice_of(json_text(entry, "error")));
    return json_pack("{ss ss ss}", "name", name, "origin",
                     json_text(entry, "file")[0] == '/' ? "site" : "shipped", "summary", summary);
}

int command_policy_ls(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *all = json_array();
    const json_t *policies = NULL;
    int status = local_config_read_policies(invocation, &policies, error);
    const char *name;
    json_t *entry;

    json_object_foreach((json_t *)policies, name, entry)
        if (name[0] != '/')
            json_array_append_new(all, describe_entry(name, entry));
    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(all);
    else if (status == 0)
        print_columns(all, "name origin summary");
    return status;
}
