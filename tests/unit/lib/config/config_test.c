#include "lib/config/config.h"

#include <inttypes.h>

#include "lib/config/host/load.h"
#include "tests/unit/unit.h"

static struct config config;

static void describe(struct slice input, struct buffer *out)
{
    struct error error;

    if (config_parse(input, "c.yaml", &config, &error) < 0)
        buffer_add_text(out, error.text);
    else
        buffer_format(out, "%u workers, %u resolvers, %" PRIu64 " bytes", config.workers,
                      config.dns.upstreams.count, config.cache_size_max);
}

TEST(every_key_is_optional)
{
    static const struct example examples[] = {
        {"", "1 workers, 0 resolvers, 21474836480 bytes"},
        {"workers: 2\ncache: {max_size: 10GB}", "2 workers, 0 resolvers, 10000000000 bytes"},
        {"cache: {max_size: 1.5 MiB}\ndns:", "1 workers, 0 resolvers, 1572864 bytes"},
        {"dns: {upstreams: [192.0.2.53, '[2001:db8::1]:5353']}",
         "1 workers, 2 resolvers, 21474836480 bytes"},
    };
    assert_examples(describe, examples);
}

TEST(errors_give_the_position_the_cause_and_the_fix)
{
    static const struct example examples[] = {
        {"worker: 2", "c.yaml:1:1: unknown key 'worker'; did you mean 'workers'?"},
        {"workers: 0", "c.yaml:1:10: '0' is not a whole number from 1 to 16"},
        {"cache: {max_size: 20}",
         "c.yaml:1:19: '20' is out of range; write it with a unit, like 20GiB"},
        {"dns: {upstreams: [dns.example]}", "c.yaml:1:19: 'dns.example' is not an address; write "
                                            "it like 192.0.2.53 or 192.0.2.53:5353"},
        {"network: {guest_range: 198.18.0.0/16}",
         "c.yaml: network.guest_range overlaps network.stand_in_range; their defaults are "
         "100.96.0.0/16 and 198.18.0.0/15"},
        {"audit: {redact: ['(']}",
         "c.yaml:1:18: '(' is not a regular expression: Unmatched ( or \\("},
        {"vm: {pool: [{size: 2, memory: 1}]}",
         "c.yaml:1:31: '1' is out of range; write it with a unit, like 2GiB"},
        {"vm: {cgroup: ../up}", "c.yaml:1:14: '../up' is not a plain path"},
        {"files: {allowed_paths: [work]}",
         "c.yaml:1:25: give an absolute path in the sandbox, such as /workspace"},
        {"vm: {accel: fast}",
         "c.yaml:1:13: 'fast' is not supported here; the choices are: auto kvm emulated"},
        {"registries: {apt: {url: 'ftp://mirror.example'}}",
         "c.yaml:1:25: 'ftp://mirror.example' is not a URL like http://mirror.example/debian"},
        {"listen: {proxy: 'proxy.example:3128'}",
         "c.yaml:1:17: 'proxy.example:3128' is not an address and port, like 127.0.0.1:3128"},
        {"sources: [{range: 10.4.0.0/16}]",
         "c.yaml:1:11: a source needs both, like {range: 10.4.0.0/16, policy: ci}"},
        {"network: {upstream_proxy: 'socks5://u:secret@proxy.example'}",
         "c.yaml:1:27: the upstream proxy must be an http:// one"},
        {"tls: {extra_roots: /none.pem}",
         "c.yaml:1:20: cannot find /none.pem: No such file or directory"},
    };
    assert_examples(describe, examples);
}

TEST(unset_keys_default_to_the_hosts_settings)
{
    struct error error;

    unit_write_file("etc/resolv.conf", SLICE("# note\nsearch corp.test\nnameserver 192.0.2.53\n"));
    unit_write_file("etc/apt/sources.list",
                    SLICE("# deb http://off.example/debian bookworm main\n"
                          "deb [arch=amd64] http://one.example/debian/ bookworm main\n"
                          "deb file:/srv/local ./\n"));
    unit_write_file("etc/apt/sources.list.d/more.sources",
                    SLICE("Types: deb\nURIs: https://two.example/security\nSuites: a b\n\n"
                          "Enabled: no\nTypes: deb\nURIs: http://off.example/\nSuites: c\n"));
    assert_ok(config_parse(SLICE(""), "c.yaml", &config, &error));
    config_fill_from_host(unit_directory_path(), &config);

    const struct registry *apt = registries_find(&config.registries, SLICE("apt"));
    assert_string_equal(address_format(&config.dns.upstreams.servers[0].address).text,
                        "192.0.2.53");
    assert_int_equal(apt->root_count, 2);
    assert_string_equal(apt->roots[0].url, "http://one.example/debian");
    assert_string_equal(apt->roots[1].url, "https://two.example/security");
    assert_int_equal(apt->roots[1].suite_count, 2);
    assert_string_equal(config.image.mirror, "http://one.example/debian");
}
