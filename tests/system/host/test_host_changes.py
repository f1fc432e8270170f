"""The host's resolvers, network and clock change while the gateway runs."""

import time
from pathlib import Path

import dns.message
import dns.rcode
import dns.rrset
import pytest

from lab.files import restored
from lab.netns import wait_for
from lab.servers import Dnsmasq, ScriptedResolver
from lab.world import ADDRESSES, OUTSIDE, RESOLVER, SPARE

OK, BAD = ADDRESSES["ok.test"], ADDRESSES["bad.test"]
BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables"


@pytest.fixture
def resolv_conf():
    with restored("resolv.conf") as path:
        yield path


def addresses(box, name="ok.test"):
    return [str(record) for found in box.query_dns(name).answer for record in found]


def answer_with(address, query, ttl=3000):
    reply = dns.message.make_response(query)
    reply.answer.append(dns.rrset.from_text(query.question[0].name, ttl, "IN", "A", address))
    return reply


def start_following_the_host(make_gateway):
    return make_gateway(dns={"upstreams": []}).start().attach(allow=["ok.test"])


def test_resolvers_that_come_late_or_change_are_followed(world, make_gateway, resolv_conf):
    resolv_conf.write_text("# no network yet\n")
    box = start_following_the_host(make_gateway)
    assert box.query_dns("ok.test").rcode() == dns.rcode.SERVFAIL
    resolv_conf.write_text(f"nameserver {RESOLVER}\n")
    wait_for(lambda: addresses(box) == [OK], "the first resolver")
    assert OK in box.curl("http://ok.test/").stdout
    with ScriptedResolver(world, SPARE[0], lambda query, _: answer_with(BAD, query)):
        resolv_conf.with_suffix(".new").write_text(
            f"nameserver {SPARE[0]}\nnameserver {RESOLVER}\n"
        )
        resolv_conf.with_suffix(".new").rename(resolv_conf)
        wait_for(lambda: addresses(box) == [BAD], "the VPN's answer in place of the cached one")
        wait_for(lambda: BAD in box.curl("http://ok.test/").stdout, "connections to follow")


def test_the_configs_resolvers_stay_when_the_hosts_change(make_gateway, resolv_conf):
    box = make_gateway().start().attach(allow=["ok.test", "short"])
    resolv_conf.write_text(f"nameserver {SPARE[0]}\nsearch wild.test\n")
    wait_for(lambda: addresses(box, "short") == [OK], "the new search list")
    assert addresses(box) == [OK]


def test_a_link_local_resolver_is_asked_on_its_interface(
    world, make_gateway, resolv_conf, tmp_path
):
    world.ip("address replace fe80::53/64 dev uplink nodad")
    OUTSIDE.ip("address replace fe80::1/64 dev world nodad")
    records = ["listen-address=fe80::53", f"host-record=ok.test,{BAD}"]
    resolv_conf.write_text("nameserver fe80::53%world\n")
    with Dnsmasq(world, tmp_path, SPARE[0], records):
        assert addresses(start_following_the_host(make_gateway)) == [BAD]


def test_behind_systemd_resolved_a_vpn_ends_the_cached_answers(make_gateway, resolv_conf):
    stub = Path("/run/systemd/resolve/stub-resolv.conf")
    stub.parent.mkdir(parents=True, exist_ok=True)
    stub.write_text("nameserver 127.0.0.53\noptions edns0 trust-ad\nsearch .\n")
    resolv_conf.unlink()
    resolv_conf.symlink_to(f"..{stub}")
    current = [OK]
    with ScriptedResolver(OUTSIDE, "127.0.0.53", lambda query, _: answer_with(*current, query)):
        box = start_following_the_host(make_gateway)
        assert addresses(box) == [OK]
        current[0] = BAD
        assert addresses(box) == [OK]
        OUTSIDE.ip("tuntap add vpn0 mode tun\naddress add 10.77.0.2/24 dev vpn0")
        try:
            wait_for(lambda: addresses(box) == [BAD], "the VPN's answer")
        finally:
            OUTSIDE.ip("link delete vpn0")


@pytest.mark.parametrize("delay", [0.7, 3])
def test_a_slow_answer_after_quick_ones_still_arrives(world, make_gateway, delay):
    first_asked = {}

    def answer(query, _):
        """Answers the first copy of the slow query, and ignores those that are sent again."""
        name = str(query.question[0].name)
        if name.startswith("slow"):
            if first_asked.setdefault(name, query) is not query:
                return None
            time.sleep(delay)
        return answer_with(OK, query)

    with ScriptedResolver(world, SPARE[0], answer):
        box = make_gateway(dns={"upstreams": [SPARE[0]]}).start().attach(allow=["*.wild.test"])
        for name in ("a", "b", "c", "d", "e", "slow"):
            assert addresses(box, f"{name}.wild.test") == [OK]


def test_an_answer_expires_also_while_the_host_sleeps(world, make_gateway):
    with ScriptedResolver(world, SPARE[0], lambda query, _: answer_with(OK, query)) as resolver:
        gateway = make_gateway(dns={"upstreams": [SPARE[0]]}).with_test_clock().start()
        box = gateway.attach(allow=["ok.test"])
        for move_clock in (
            lambda: None,
            lambda: gateway.advance(3001),
            lambda: gateway.set_wall_clock(3001),
        ):
            before = len(resolver.queries)
            move_clock()
            assert addresses(box) == addresses(box) == [OK] and len(resolver.queries) > before


@pytest.mark.skipif(not Path(BRIDGE_FILTER).exists(), reason="br_netfilter is not loaded")
def test_the_yard_turns_bridge_filtering_off_again(make_gateway):
    """Loading br_netfilter turns it on in every namespace. `./dev kvm` loads the module itself."""
    gateway = make_gateway().start()
    box = gateway.attach(allow=["ok.test"])
    gateway.yard.run("tee", BRIDGE_FILTER, input="1", check=True)
    assert box.curl("http://ok.test/").stdout.startswith("hello")
    assert gateway.yard.run("cat", BRIDGE_FILTER).stdout == "0\n"
