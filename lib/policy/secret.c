#include "lib/policy/secret.h"

#include "lib/base/text.h"

void secrets_write_names(const struct policy *policy, uint16_t chosen, struct buffer *out)
{
    for (unsigned i = 0; chosen >> i; i++)
        if (chosen >> i & 1)
            buffer_format(out, "%s%s", buffer_size(out) > 0 ? "," : "",
                          policy_strings(policy) + policy->secrets[i].variable);
}

struct placeholder placeholder_for(const struct digest *seed, const char *variable)
{
    char storage[sizeof(*seed) + SECRET_NAME_MAX];
    struct buffer input = BUFFER_IN(storage);
    struct placeholder placeholder;

    buffer_add(&input, SLICE_OF_OBJECT(*seed));
    buffer_add_text(&input, variable);

    struct digest digest = digest_of(buffer_slice(&input));
    TEXT_FORMAT(placeholder.text, PLACEHOLDER_PREFIX "%.32s", digest_format(&digest).text);
    return placeholder;
}
