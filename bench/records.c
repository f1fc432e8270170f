/*
 * Fills a ring as fast as auditd empties it, with what a busy proxyd writes: connections of many
 * sandboxes in turn, each a `connect` and a `close`.
 *
 *     bench-records RING RECORDS SANDBOXES
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/audit/record.h"
#include "lib/audit/ring.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
    HOSTS = 500,
    SANDBOXES_MAX = 10000,
    PAUSE_US = 2000,
    PAUSES_MAX = 30000,
};

static struct identity identities[SANDBOXES_MAX];
static char hosts[HOSTS][32];

static void describe(struct record *record, uint64_t number, uint64_t sandboxes)
{
    const uint64_t flow = number / 2;
    const struct address address = address_from_ipv4(IPV4(203, 0, 113, flow % 250));

    record_begin(record, number % 2 ? RECORD_CLOSE : RECORD_CONNECT, &identities[flow % sandboxes]);
    record_add_text(record, FIELD_HOST, hosts[flow * 7 % HOSTS]);
    record_add_address(record, &address);
    record_add_number(record, FIELD_PORT, 443);
    record_add_number(record, FIELD_FLOW, flow);
    if (number % 2) {
        record_add_number(record, FIELD_BYTES_UP, flow % 3001);
        record_add_number(record, FIELD_BYTES_DOWN, flow % 900001);
        record_add_number(record, FIELD_DURATION_MS, flow % 701);
    } else {
        record_add_verdict(record, VERDICT_ALLOW, REASON_NONE);
        record_add_text(record, FIELD_RULE, "allow *.wild.test (ci.yaml:4)");
        record_add_text(record, FIELD_POLICY, "9f2c41d07b6e");
        record_add_text(record, FIELD_PROTOCOL, "tls");
    }
}

static bool put(struct ring *ring, const struct record *record)
{
    for (unsigned pauses = 0; pauses < PAUSES_MAX; pauses++, usleep(PAUSE_US))
        if (ring_write(ring, clock_wall_us(), buffer_slice(&record->body)) == 0)
            return true;
    return false;
}

int main(int argc, char **argv)
{
    static struct record record;
    uint64_t count, sandboxes;
    struct ring ring;

    if (argc != 4 || slice_to_number(slice_of(argv[2]), 10, INT64_MAX, &count) < 0 ||
        slice_to_number(slice_of(argv[3]), 10, SANDBOXES_MAX, &sandboxes) < 0 || sandboxes == 0 ||
        ring_map(&ring, open(argv[1], O_RDWR | O_CLOEXEC)) < 0) {
        fputs("usage: bench-records RING RECORDS SANDBOXES\n", stderr);
        return 2;
    }
    for (unsigned i = 0; i < sandboxes; i++) {
        TEXT_FORMAT(identities[i].id, "sb-%012x", i * 2654435761U);
        TEXT_FORMAT(identities[i].name, "build-%u", i);
        TEXT_FORMAT(identities[i].tenant, "tenant-%u", i % 20);
    }
    for (unsigned i = 0; i < HOSTS; i++)
        TEXT_FORMAT(hosts[i], "host-%u.wild.test", i);
    for (uint64_t number = 0; number < count; number++) {
        describe(&record, number, sandboxes);
        if (!put(&ring, &record))
            return 1;
    }
    return 0;
}
