#include "pkgcache/request.h"

#include "lib/base/text.h"

void request_begin(struct pkgcache *cache, struct channel *asker,
                   const struct package_ask_message *ask)
{
    struct package_answer_message answer = {.serial = ask->serial, .reason = REASON_SANDBOX_GONE};

    if (roster_find(&cache->roster, ask->handle)) {
        answer.reason = REASON_REGISTRY_UNAVAILABLE;
        TEXT_COPY(answer.detail, SLICE("this build serves no ecosystem"));
    }
    channel_send(asker, MESSAGE_PACKAGE_ANSWER, &answer);
}
