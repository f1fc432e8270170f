/* A frame that the yard refused: it always gets a reason and a plain name for its protocol. */
#include "dnsd/packet.h"

#include "tests/fuzz/fuzz.h"

static void check(const struct refused_packet *packet)
{
    struct slice protocol = SLICE_OF_FIELD(packet->protocol);

    INVARIANT(packet->reason != REASON_NONE);
    INVARIANT(protocol.size < sizeof(packet->protocol) && slice_is_alphanumeric_or(protocol, "-"));
}

static void fuzz_one(struct slice input)
{
    struct refused_packet packet;

    for (int tagged = 0; tagged < 2; tagged++) {
        packet_classify_frame(slice_head(input, 14), tagged, slice_skip(input, 14), &packet);
        check(&packet);
    }
    packet_classify_ip(slice_skip(input, 14), &packet);
    check(&packet);
}
