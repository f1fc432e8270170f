"""DNS: the answers that a guest gets, and the queries that go upstream."""

import concurrent.futures
import ipaddress
import itertools
import socket
import subprocess
import time

import dns.edns
import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset
import pytest

from lab import wire
from lab.netns import wait_for
from lab.servers import ScriptedResolver
from lab.world import ADDRESSES, RESOLVER, SPARE

STAND_INS = ipaddress.ip_network("198.18.0.0/15")


def reply_with(query, *addresses, ttl=60):
    reply = dns.message.make_response(query)
    question = query.question[0]
    if question.rdtype == dns.rdatatype.A:
        reply.answer.append(dns.rrset.from_text(question.name, ttl, "IN", "A", *addresses))
    return reply


def names_asked(world):
    return [name.lower() for _, name in world.resolver.queries()]


@pytest.fixture(scope="module")
def gateway(gateway, attach_mode):
    gateway.attach_mode = attach_mode
    return gateway


@pytest.fixture(scope="module")
def box(gateway):
    return gateway.attach(allow=["ok.test:443", "*.wild.test:443"])


@pytest.mark.parametrize("tcp", [False, True])
def test_an_allowed_name_gets_its_real_address(box, tcp):
    assert str(box.query_dns("ok.test", tcp=tcp).answer[0][0]) == ADDRESSES["ok.test"]


@pytest.mark.parametrize(
    ("name", "kind", "text"),
    [
        ("ok.test", "TXT", '"hello from the lab"'),
        ("ok.test", "MX", "10 mail.ok.test."),
        ("_db._tcp.wild.test", "SRV", "1 2 5432 db.test."),
    ],
)
def test_txt_mx_and_srv_are_answered(box, name, kind, text):
    assert [str(record) for record in box.query_dns(name, kind).answer[0]] == [text]


@pytest.mark.parametrize("kind", ["AAAA", "HTTPS", "NS", "ANY", "TYPE4711"])
def test_other_query_types_get_an_empty_answer_and_are_not_forwarded(world, box, kind):
    name = f"{kind.lower()}.wild.test"
    reply = box.query_dns(name, kind)
    assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    box.resolve("after-" + name)
    assert "after-" + name in names_asked(world) and name not in names_asked(world)


def test_apts_srv_probe_is_neither_a_denial_nor_forwarded(world, gateway):
    box = gateway.attach(allow=["ok.test"])
    before = world.resolver.queries()
    assert box.query_dns("_http._tcp.ok.test", "SRV").rcode() == dns.rcode.NOERROR
    assert gateway.records("--sandbox", box.name, "--denied") == []
    assert box.query_dns("_http._tcp.bad.test", "SRV").rcode() == dns.rcode.NXDOMAIN
    assert box.query_dns("_other._tcp.ok.test", "SRV").rcode() == dns.rcode.NXDOMAIN
    assert world.resolver.queries() == before


def test_a_denial_carries_extended_error_15_only_with_edns(box):
    plain, extended = box.query_dns("bad.test"), box.query_dns("bad.test", use_edns=0)
    assert plain.rcode() == extended.rcode() == dns.rcode.NXDOMAIN
    assert plain.edns == -1
    assert [option.code for option in extended.options] == [15]


@pytest.mark.parametrize("tcp", [False, True])
def test_queries_to_an_outside_resolver_are_intercepted(world, gateway, box, tcp):
    before = names_asked(world).count("bad.test")
    with ScriptedResolver(world, SPARE[0], lambda query, _: reply_with(query, SPARE[1])) as outside:
        direct = dns.query.udp(dns.message.make_query("bad.test", "A"), SPARE[0], timeout=5)
        assert direct.answer and len(outside.queries) == 1
        assert box.query_dns("bad.test", server=SPARE[0], tcp=tcp).rcode() == dns.rcode.NXDOMAIN
        allowed = box.query_dns("ok.test", server=SPARE[0], tcp=tcp)
        assert str(allowed.answer[0][0]) == ADDRESSES["ok.test"]
        assert len(outside.queries) == 1
    assert names_asked(world).count("bad.test") == before
    denials = gateway.records("--sandbox", box.name, "--host", "bad.test", "--denied")
    assert {(r["type"], r["reason"]) for r in denials} == {("dns", "not_allowed")}


@pytest.mark.parametrize("label", [b"bad.test\0", b"bad.test", b"a b", b"\xff"])
def test_an_invalid_label_is_refused_with_no_upstream_query(world, box, label):
    before = len(world.resolver.queries())
    with box.socket(socket.SOCK_DGRAM) as dns_socket:
        dns_socket.sendto(wire.dns_query(label, b"wild", b"test"), (box.gateway, 53))
        assert dns_socket.recv(512)[3] & 15 == dns.rcode.NXDOMAIN
    assert len(world.resolver.queries()) == before


@pytest.mark.parametrize("junk", [b"", b"\0", bytes(12), b"\xff" * 600, wire.dns_query(b"ok")[:-3]])
def test_malformed_queries_leave_the_resolver_working(box, junk):
    with box.socket(socket.SOCK_DGRAM) as dns_socket, box.connect(box.gateway, 53) as stream:
        dns_socket.sendto(junk, (box.gateway, 53))
        stream.sendall(wire.prefixed(junk, 2))
        assert box.resolve("ok.test") == ADDRESSES["ok.test"]


def test_musl_continues_past_a_denied_search_domain(box, gateway, tmp_path):
    source = tmp_path / "lookup.c"
    source.write_text("""
        #include <arpa/inet.h>
        #include <netdb.h>
        #include <stdio.h>
        int main(void) {
            struct addrinfo *found;
            return getaddrinfo("ok.test", 0, 0, &found) ||
                   puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr)) < 0;
        }""")
    subprocess.run(["musl-gcc", "-static", "-o", tmp_path / "lookup", source], check=True)
    (tmp_path / "conf").write_text(f"nameserver {box.gateway}\nsearch corp.test\noptions ndots:5\n")
    script = f"mount --bind {tmp_path}/conf /etc/resolv.conf && {tmp_path}/lookup"
    assert box.run("unshare", "-m", "sh", "-c", script).stdout.strip() == ADDRESSES["ok.test"]
    attempts = gateway.records("--sandbox", box.id, "--host", "ok.test.corp.test")
    assert {(r["event"], r.get("verdict")) for r in attempts} == {("search", None)}


def test_a_cname_is_flattened_and_its_target_is_not_allowed(world, gateway):
    box = gateway.attach(allow=["alias.test:443"])
    (answer,) = box.query_dns("alias.test").answer
    assert (str(answer.name), str(answer[0])) == ("alias.test.", ADDRESSES["x.cdn.test"])
    assert ADDRESSES["x.cdn.test"] in box.curl("https://alias.test/").stdout
    before, asked = world.contacts(), len(world.resolver.queries())
    assert box.query_dns("x.cdn.test").rcode() == dns.rcode.NXDOMAIN
    for port, first_bytes in [(443, wire.client_hello(b"x.cdn.test")), (22, b"SSH-2.0-x\r\n")]:
        with box.connect("alias.test", port) as connection:
            connection.sendall(first_bytes)
            assert wire.read_to_end(connection) in (wire.ACCESS_DENIED, b"")
    assert world.reached_since(before) == set()
    # alias.test may be asked for again, because a new uplink on the host empties the cache.
    assert {name for _, name in world.resolver.queries()[asked:]} <= {"alias.test"}


def test_private_and_ipv6_only_names_get_working_stand_in_addresses(gateway, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("- v6.test\n- {host: private.test, private: true}\n")
    box = gateway.attach("--policy", policy)
    for name in ("v6.test", "private.test"):
        assert ipaddress.ip_address(box.resolve(name)) in STAND_INS
        # In place, a connection leaves by the guest's own link, and this one has no IPv6.
        is_reachable = name != "v6.test" or box.info["enforcement"] != "in_place"
        assert (ADDRESSES[name] in box.curl(f"https://{name}/").stdout) == is_reachable


def test_the_guests_letter_case_and_edns_options_are_not_forwarded(world, make_gateway):
    with ScriptedResolver(
        world, SPARE[0], lambda query, _: reply_with(query, SPARE[1])
    ) as upstream:
        box = make_gateway(dns={"upstreams": [SPARE[0]]}).start().attach(allow=["*.wild.test"])
        secret = dns.edns.GenericOption(65001, b"secret")
        reply = box.query_dns("MiXed.wild.test", use_edns=0, options=[secret], want_dnssec=True)
        assert str(reply.question[0].name) == "MiXed.wild.test."
        (query,) = upstream.queries
        assert str(query.question[0].name) == "mixed.wild.test."
        assert not query.options and not query.ednsflags


def test_concurrent_lookups_share_one_upstream_query_and_honour_the_ttl(world, make_gateway):
    def slowly(query, _):
        time.sleep(0.3)
        return reply_with(query, SPARE[1], ttl=2)

    with ScriptedResolver(world, SPARE[0], slowly) as upstream:
        gateway = make_gateway(dns={"upstreams": [SPARE[0]]}).start()
        boxes = [gateway.attach(allow=["ok.test"]) for _ in range(2)]
        with concurrent.futures.ThreadPoolExecutor(10) as pool:
            assert set(pool.map(lambda box: box.resolve("ok.test"), boxes * 5)) == {SPARE[1]}
        assert boxes[0].query_dns("ok.test").answer[0].ttl <= 2
        assert len(upstream.queries) == 1
        wait_for(lambda: boxes[0].resolve("ok.test") and len(upstream.queries) > 1, "the TTL's end")


def test_a_negative_answer_is_cached(world, make_gateway):
    def no_such_name(query, _):
        reply = dns.message.make_response(query)
        reply.set_rcode(dns.rcode.NXDOMAIN)
        reply.authority.append(dns.rrset.from_text("test.", 60, "IN", "SOA", "a. b. 1 1 1 1 60"))
        return reply

    with ScriptedResolver(world, SPARE[0], no_such_name) as upstream:
        box = make_gateway(dns={"upstreams": [SPARE[0]]}).start().attach(allow=["ok.test"])
        assert [box.query_dns("ok.test").rcode() for _ in range(3)] == [dns.rcode.NXDOMAIN] * 3
        assert len(upstream.queries) == 1


def test_the_second_upstream_is_used_when_the_first_is_silent(world, make_gateway):
    with ScriptedResolver(world, SPARE[0], lambda *_: None) as silent:
        gateway = make_gateway(dns={"upstreams": [SPARE[0], RESOLVER]}).start()
        assert gateway.attach(allow=["ok.test"]).resolve("ok.test") == ADDRESSES["ok.test"]
        assert silent.queries


def test_silent_upstreams_give_servfail(world, make_gateway):
    with (
        ScriptedResolver(world, SPARE[0], lambda *_: None) as first,
        ScriptedResolver(world, SPARE[1], lambda *_: None) as second,
    ):
        box = make_gateway(dns={"upstreams": SPARE[:2]}).start().attach(allow=["ok.test"])
        assert box.query_dns("ok.test").rcode() == dns.rcode.SERVFAIL
        assert first.queries and second.queries


def test_a_truncated_reply_is_retried_over_tcp(world, make_gateway):
    texts = [f'"{number}{"x" * 200}"' for number in range(10)]

    def only_over_tcp(query, over_tcp):
        reply = dns.message.make_response(query)
        if over_tcp:
            reply.answer.append(dns.rrset.from_text("ok.test.", 60, "IN", "TXT", *texts))
        else:
            reply.flags |= dns.flags.TC
        return reply

    with ScriptedResolver(world, SPARE[0], only_over_tcp):
        box = make_gateway(dns={"upstreams": [SPARE[0]]}).start().attach(allow=["ok.test"])
        assert box.query_dns("ok.test", "TXT").flags & dns.flags.TC
        assert sorted(map(str, box.query_dns("ok.test", "TXT", tcp=True).answer[0])) == texts


def test_an_expired_answer_still_connects(world, make_gateway):
    sites = itertools.cycle([ADDRESSES[name] for name in ("ok.test", "bad.test", "x.cdn.test")])

    def rotating(query, _):
        return reply_with(query, next(sites) if query.question[0].rdtype == 1 else "", ttl=1)

    with ScriptedResolver(world, SPARE[0], rotating):
        gateway = make_gateway(dns={"upstreams": [SPARE[0]]}).start()
        box = gateway.attach(allow=["ok.test"])
        old = box.resolve("ok.test")
        wait_for(lambda: box.resolve("ok.test") != old, "a new address")
        done = box.curl("--resolve", f"ok.test:443:{old}", "https://ok.test/")
        assert done.stdout.startswith("hello from ok.test")


def test_a_name_that_turns_private_is_not_dialled(world, make_gateway):
    current = [ADDRESSES["ok.test"]]
    with ScriptedResolver(world, SPARE[0], lambda query, _: reply_with(query, *current, ttl=0)):
        gateway = make_gateway(dns={"upstreams": [SPARE[0]]}).start()
        box = gateway.attach(allow=["ok.test"])
        fetch = ["--resolve", f"ok.test:80:{current[0]}", "http://ok.test/"]
        assert "hello" in box.curl(*fetch).stdout
        before = world.contacts()[ADDRESSES["private.test"], 80]
        current[0] = ADDRESSES["private.test"]
        wait_for(lambda: "private_address" in box.curl(*fetch).stdout, "the refusal")
        assert world.contacts()[ADDRESSES["private.test"], 80] == before
