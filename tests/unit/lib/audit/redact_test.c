#include "lib/audit/redact.h"

#include "tests/unit/unit.h"

static struct config config;

/* The input's words are separated by '|'. */
static void describe(struct slice input, struct buffer *out)
{
    CLEANUP(json_release) json_t *words = json_array();

    for (struct slice word; slice_next(&input, '|', &word);)
        json_array_append_new(words, json_stringn(word.data, word.size));

    CLEANUP(json_release) json_t *text = redact_words(words, &config);
    buffer_add_text(out, json_string_value(text));
}

TEST(credentials_in_a_command_are_hidden)
{
    static const struct example examples[] = {
        {"echo|it's||-n", "echo 'it'\\''s' '' -n"},
        {"git|clone|https://me:pw@git.test/a", "git clone https://me:[redacted]@git.test/a"},
        {"curl|-H|Authorization: Bearer abc|-v", "curl -H 'Authorization: [redacted]' -v"},
        {"curl|-u|me:pw|a.test", "curl -u me:[redacted] a.test"},
        {"db|--password|two words|x", "db --password '[redacted]' x"},
        {"env|API_KEY=two words|x", "env 'API_KEY=[redacted]' x"},
        {"sh|-c|TOKEN=\"a b\" run; ls", "sh -c 'TOKEN=[redacted] run; ls'"},
        {"x|ghp_0123456789abcdefgh", "x [redacted]"},
        {"grep|-r|password|src", "grep -r password src"},
    };
    assert_examples(describe, examples);
}

TEST(the_config_can_add_patterns_or_omit_arguments)
{
    static const struct example added[] = {
        {"pay|card|1234|ACME-77", "pay card [redacted] [redacted]"}};
    static const struct example bare[] = {{"pay|card|1234", "pay"}};
    struct error error;

    assert_ok(config_parse(SLICE("audit: {redact: ['card ([0-9]+)', 'ACME-[0-9]+']}"), "c", &config,
                           &error));
    assert_examples(describe, added);
    assert_ok(config_parse(SLICE("audit: {commands: program}"), "c", &config, &error));
    assert_examples(describe, bare);
}

static void describe_path(struct slice path, struct buffer *out)
{
    char storage[REDACTED_PATH_SIZE];

    buffer_add(out, redact_path(path, &config, storage));
}

TEST(a_credential_in_a_path_is_hidden_and_an_id_is_not)
{
    static const struct example examples[] = {
        {"/services/T01AB/B02CD/abcdefghijklmnopqrstuvwx", "/services/T01AB/B02CD/[redacted]"},
        {"/triggers/T01AB/123/0123456789abcdef0123", "/triggers/T01AB/123/[redacted]"},
        {"/api/v10/webhooks/1234/abc-DEF_ghijklmnop/x", "/api/v10/webhooks/1234/[redacted]/x"},
        {"/bot1234:AAabcdefghij-klmno/getMe", "/bot1234:[redacted]/getMe"},
        {"/file/bot1234%3aAAabcdefghij-klmno/a", "/file/bot1234%3a[redacted]/a"},
        {"/b2/1@2/IncomingWebhook/0123456789abcdef/3", "/b2/1@2/IncomingWebhook/[redacted]/3"},
        {"/trigger/a/with/key/0123456789abcdef", "/trigger/a/with/key/[redacted]"},
        {"/a;token=ab;x=1/b", "/a;token=[redacted];x=1/b"},
        {"/v1/ghp_0123456789abcdefgh/a", "/v1/[redacted]/a"},
        {"/in/eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln/a", "/in/[redacted]/a"},
        {"/oauth/token/refresh", "/oauth/token/refresh"},
        {"/commit/0123456789abcdef0123456789abcdef", "/commit/0123456789abcdef0123456789abcdef"},
    };
    static const struct example added[] = {{"/pay/7/x", "/pay/[redacted]/x"}};
    struct error error;

    assert_ok(config_parse(SLICE("{}"), "c", &config, &error));
    assert_examples(describe_path, examples);
    assert_ok(config_parse(SLICE("audit: {redact: ['/pay/([0-9]+)']}"), "c", &config, &error));
    assert_examples(describe_path, added);
}
