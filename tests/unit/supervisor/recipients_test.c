#include "supervisor/settings/recipients.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

static struct settings original, received;

static void receive_as(unsigned recipient)
{
    CLEANUP(fd_close) int fd = settings_seal_for(&original, recipient);

    assert_true(fd >= 0);
    assert_int_equal(lseek(fd, 0, SEEK_END), sizeof(received));
    assert_int_equal(pread(fd, &received, sizeof(received), 0), sizeof(received));
}

/* The names of the recipients whose sealed copy holds the marker anywhere. */
static void describe_recipients(struct slice marker, struct buffer *out)
{
    for (unsigned recipient = 0; recipient < RECIPIENT_COUNT; recipient++) {
        receive_as(recipient);
        if (memmem(&received, sizeof(received), marker.data, marker.size))
            buffer_format(out, "%s%s", buffer_size(out) > 0 ? " " : "",
                          recipient < ROLE_COUNT ? role_describe(recipient)->name : "image");
    }
}

#define MARK(member) TEXT_COPY(original.config.member, SLICE("<" #member ">"))

TEST(each_secret_reaches_only_the_processes_that_use_it)
{
    static const struct example examples[] = {
        {"<upstream_proxy.credentials>", "proxyd pkgcache exporter image"},
        {"<registry_credentials>", "pkgcache"},
        {"<bucket.keys.access>", "pkgcache"},
        {"<bucket.keys.secret>", "pkgcache"},
        {"<bucket.keys.signing>", "pkgcache"},
        {"<bucket.keys.session>", "pkgcache"},
        {"<exporter_secrets[0].url>", "exporter"},
        {"<exporter_secrets[0].headers>", "exporter"},
        {"<exporter_secrets[7].bucket.keys.secret>", "exporter"},
        {"<api key>", "control"},
        {"<proxy key>", "proxyd"},
        {"<token key>", "control"},
    };

    memset(&original, 0, sizeof(original));
    MARK(upstream_proxy.credentials);
    MARK(registry_credentials);
    MARK(bucket.keys.access);
    MARK(bucket.keys.secret);
    MARK(bucket.keys.signing);
    MARK(bucket.keys.session);
    MARK(exporter_secrets[0].url);
    MARK(exporter_secrets[0].headers);
    MARK(exporter_secrets[7].bucket.keys.secret);
    TEXT_COPY(original.keys.api.key, SLICE("<api key>"));
    TEXT_COPY(original.keys.proxy.key, SLICE("<proxy key>"));
    slice_copy(SLICE("<token key>"), original.keys.tokens.all, sizeof(struct digest));
    assert_examples(describe_recipients, examples);
}

TEST(dnsd_gets_the_upstream_proxy_without_its_password)
{
    const struct upstream_proxy *proxy = &received.config.upstream_proxy;

    memset(&original, 'x', sizeof(original));
    receive_as(ROLE_DNSD);
    assert_int_equal(proxy->server.port, original.config.upstream_proxy.server.port);
    assert_memory_equal(proxy->exceptions, original.config.upstream_proxy.exceptions,
                        sizeof(proxy->exceptions));
    assert_string_equal(proxy->credentials, "");
}

/* Fails for a member that was added to the config and not to the table. */
TEST(every_member_reaches_some_process_unless_only_the_supervisor_reads_it)
{
    static struct settings sent;
    unsigned char *is_sent = (unsigned char *)&sent;
    size_t gap = 0;

    memset(&original, 1, sizeof(original));
    memset(&sent, 0, sizeof(sent));
    memset(&sent.config.public_ranges, 1, sizeof(sent.config.public_ranges));
    memset(sent.config.policy_directory, 1, sizeof(sent.config.policy_directory));
    memset(sent.config.registry_auth, 1, sizeof(sent.config.registry_auth));
    for (unsigned recipient = 0; recipient < RECIPIENT_COUNT; recipient++) {
        receive_as(recipient);
        for (size_t i = 0; i < sizeof(sent); i++)
            is_sent[i] |= ((const unsigned char *)&received)[i];
    }
    /* A gap shorter than eight bytes may be padding, so this cannot catch a small member. */
    for (size_t i = 0; i < sizeof(sent); i++) {
        gap = is_sent[i] ? 0 : gap + 1;
        if (gap == sizeof(uint64_t))
            fail_msg("no process receives the member at offset %zu", i + 1 - gap);
    }
}

TEST(a_sealed_copy_cannot_be_changed)
{
    CLEANUP(fd_close) int fd = settings_seal_for(&original, ROLE_PROXYD);

    assert_true(fd >= 0);
    assert_int_equal(pwrite(fd, "x", 1, 0), -1);
    assert_int_equal(ftruncate(fd, 0), -1);
}
