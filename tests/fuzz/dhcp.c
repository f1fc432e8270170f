/* Whatever a guest asks for, a reply fits its frame and offers no address but the guest's own. */
#include "dnsd/dhcp.h"

#include "lib/base/cursor.h"
#include "tests/fuzz/fuzz.h"

enum {
    OFFERED_AT = 14 + 20 + 8 + 16
};

static void fuzz_one(struct slice input)
{
    const struct dhcp_lease lease = {0x64600002, 0x64600001, 1 << 16};
    char storage[DHCP_FRAME_MAX];
    struct buffer frame = BUFFER_IN(storage);
    bool is_dhcp = dhcp_answer(input, &lease, &frame);
    struct cursor reply = cursor_over(slice_skip(buffer_slice(&frame), OFFERED_AT));
    uint32_t offered = cursor_u32(&reply);

    INVARIANT(!frame.failed && (is_dhcp || buffer_size(&frame) == 0));
    INVARIANT(offered == 0 || offered == lease.address);
}
