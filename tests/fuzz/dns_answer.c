/* An upstream's answer: what is kept is a whole list of records, within the limits. */
#include "dnsd/upstream/answer.h"
#include "lib/base/cursor.h"
#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    static const uint16_t types[] = {DNS_TYPE_A, DNS_TYPE_TXT, DNS_TYPE_MX, DNS_TYPE_SRV};
    struct hostname name;

    INVARIANT(hostname_parse(SLICE("ok.test"), &name) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        CLEANUP(free_pointer) struct dns_answer *answer = NULL;
        if (answer_parse(input, &name, types[i], &answer) < 0)
            continue;

        struct cursor records = cursor_over(answer_records(answer));
        while (cursor_more(&records))
            cursor_prefixed(&records, 2);
        INVARIANT(cursor_done(&records));
        INVARIANT(answer->ttl <= ANSWER_TTL_MAX && answer->size <= ANSWER_SIZE_MAX);
    }
}
