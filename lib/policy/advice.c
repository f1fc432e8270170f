#include "lib/policy/advice.h"

#include "lib/base/text.h"

struct advice advice_for_denial(enum reason reason, const struct authority *target,
                                const char *registry)
{
    struct authority_text where = authority_format(target, 0);
    bool named = target->name.length > 0;
    struct advice advice = {""};

    if ((reason == REASON_NOT_ALLOWED || reason == REASON_REGISTRY_NOT_ALLOWED) && registry &&
        registry[0])
        TEXT_FORMAT(advice.text, "to allow it: --packages %s", registry);
    else if (reason == REASON_PRIVATE_ADDRESS && named)
        TEXT_FORMAT(advice.text,
                    "to allow it, add the rule {host: \"%s\", private: true} to a policy file",
                    where.text);
    else if (reason == REASON_SPECIAL_ADDRESS && named)
        TEXT_FORMAT(advice.text, "to allow it, add a rule for that exact address");
    else if (reason == REASON_NOT_ALLOWED || reason == REASON_PRIVATE_ADDRESS ||
             reason == REASON_SPECIAL_ADDRESS)
        TEXT_FORMAT(advice.text, "to allow it: --allow %s", where.text);
    else if (reason == REASON_CONNECTION_LIMIT)
        TEXT_FORMAT(advice.text, "limits.connections in the policy sets the limit");
    return advice;
}
