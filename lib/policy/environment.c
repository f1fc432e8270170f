#include "lib/policy/environment.h"

#include "lib/base/text.h"
#include "lib/package/ecosystem.h"
#include "lib/policy/pattern.h"
#include "lib/policy/secret.h"

static void add_git_setting(json_t *variables, unsigned number, json_t *key, json_t *value)
{
    char name[32];

    TEXT_FORMAT(name, "GIT_CONFIG_KEY_%u", number);
    json_object_set_new(variables, name, key);
    TEXT_FORMAT(name, "GIT_CONFIG_VALUE_%u", number);
    json_object_set_new(variables, name, value);
    json_object_set_new(variables, "GIT_CONFIG_COUNT", json_sprintf("%u", number + 1));
}

/*
 * Adds a git credential helper that gives the placeholder as the password. Git hosts accept any
 * user name with a token, and the helper keeps a user name that the URL has.
 */
static void add_git_helpers(json_t *variables, struct slice host,
                            const struct placeholder *placeholder, unsigned *count)
{
    static const char *const prefixes[][2] = {
        [SCOPE_EXACT] = {""}, [SCOPE_BELOW] = {"*."}, [SCOPE_DOMAIN] = {"", "*."}};
    struct pattern pattern;
    struct error ignored;

    if (pattern_parse(host, &pattern, &ignored) < 0 || pattern.scope >= ARRAY_SIZE(prefixes))
        return;
    for (size_t i = 0; i < 2 && prefixes[pattern.scope][i]; i++)
        add_git_setting(
            variables, (*count)++,
            json_sprintf("credential.https://%s%s:%u.helper", prefixes[pattern.scope][i],
                         pattern.name.text, pattern.port_count ? pattern.ports[0].low : 443U),
            json_sprintf(
                "!f() { grep -q ^username= || echo username=x-access-token; echo password=%s; }; f",
                placeholder->text));
}

void environment_add_secrets(json_t *variables, const struct policy *policy,
                             const struct digest *seed)
{
    const char *strings = policy_strings(policy);
    unsigned git_settings = 0;

    for (const struct policy_secret *secret = policy->secrets;
         secret < policy->secrets + policy->secret_count; secret++) {
        const struct placeholder placeholder = placeholder_for(seed, strings + secret->variable);
        json_object_set_new(variables, strings + secret->variable, json_string(placeholder.text));
        for (struct slice rest = slice_of(strings + secret->hosts), host;
             slice_next_word(&rest, &host);)
            add_git_helpers(variables, host, &placeholder, &git_settings);
    }
}

/* `names` is a list separated by spaces, or NULL. */
static void set_each(json_t *variables, const char *names, const char *value)
{
    for (struct slice rest = slice_of(names), name; slice_next_word(&rest, &name);)
        json_object_setn_new(variables, name.data, name.size, json_string(value));
}

void environment_add_trust(json_t *variables, const char *bundle_path, const char *java_store_path)
{
    /* OpenSSL, Python, Go, Ruby and uv all read SSL_CERT_FILE. */
    set_each(variables, "SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO", bundle_path);
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++)
        set_each(variables, ecosystem_describe(ecosystem)->ca_bundle_variables, bundle_path);
    set_each(variables, "AWS_CA_BUNDLE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", bundle_path);
    json_object_set_new(variables, "JAVA_TOOL_OPTIONS",
                        json_sprintf(strchr(java_store_path, ' ')
                                         ? "-Djavax.net.ssl.trustStore=\"%s\""
                                         : "-Djavax.net.ssl.trustStore=%s",
                                     java_store_path));
}
