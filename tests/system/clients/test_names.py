"""Names work in a sandbox as they do on its host."""

import ipaddress
import sys

import dns.rcode
import pytest

from lab.files import restored
from lab.netns import wait_for
from lab.servers import Dnsmasq
from lab.world import ADDRESSES, RESOLVER, SPARE

OK, BAD = ADDRESSES["ok.test"], ADDRESSES["bad.test"]
STAND_INS = ipaddress.ip_network("198.18.0.0/15")


def lookup(box, name):
    return [str(record) for found in box.query_dns(name).answer for record in found]


def test_the_hosts_file_is_followed_for_allowed_names_only(world, make_gateway):
    with restored("hosts") as hosts:
        hosts.write_text(f"# the wiki\r\n{OK}\twiki.corp.test Wiki  # alias\r\n{BAD} hidden.test\n")
        box = make_gateway().start().attach(allow=["wiki.corp.test", "wiki", "ok.test"])
        assert box.curl("http://wiki.corp.test/").stdout == f"hello from wiki.corp.test at {OK}\n"
        assert (lookup(box, "wiki"), lookup(box, "hidden.test")) == ([OK], [])
        assert not [name for _, name in world.resolver.queries() if name.startswith("wiki")]
        hosts.write_text(f"{BAD} ok.test\n")
        wait_for(lambda: lookup(box, "ok.test") == [BAD], "the edit to show")
        assert box.curl("http://ok.test/").stdout == f"hello from ok.test at {BAD}\n"


def test_a_short_name_is_found_by_the_hosts_search_list(make_gateway):
    with restored("resolv.conf") as resolver:
        resolver.write_text(f"nameserver {RESOLVER}\nsearch nowhere.test wild.test\n")
        gateway = make_gateway(dns={"upstreams": []}).start()
        box = gateway.attach(allow=["intranet"])
        assert box.curl("http://intranet/").stdout == f"hello from intranet at {OK}\n"
    assert gateway.records("--denied") == []


def test_the_search_list_leads_past_no_rule(world, make_gateway):
    gateway = make_gateway(dns={"search": ["wild.test"]}, tenants={"acme": {"ceiling": "c.yaml"}})
    gateway.write("c.yaml", "network: {egress: {deny: [.wild.test]}}")
    assert "hello" in gateway.start().attach(allow=["inner"]).curl("http://inner/").stdout
    before = world.resolver.queries().count(("A", "inner.wild.test"))
    for flags in (
        ["--allow=*"],
        ["--allow=inner", "--deny=.wild.test"],
        ["--allow=inner", "--tenant=acme"],
    ):
        box = gateway.attach(*flags)
        assert lookup(box, "inner") == []
        assert "no_such_host" in box.curl("--proxy", f"{box.gateway}:3128", "http://inner/").stdout
    assert world.resolver.queries().count(("A", "inner.wild.test")) == before


def test_the_config_can_name_hosts_and_a_zones_own_resolver(world, make_gateway, tmp_path):
    settings = {"hosts": {"wiki.corp.test": OK}, "zones": {"corp.test": [SPARE[3]]}}
    box = make_gateway(dns=settings).start().attach(allow=["*.corp.test", "ok.test"])
    with Dnsmasq(world, tmp_path, SPARE[3], [f"host-record=git.corp.test,{BAD}"]) as inside:
        found = [lookup(box, name) for name in ("wiki.corp.test", "git.corp.test", "ok.test")]
        assert (found, inside.queries()) == ([[OK], [BAD], [OK]], [("A", "git.corp.test")])
    assert ("A", "git.corp.test") not in world.resolver.queries()


def test_reverse_lookups_are_answered_locally_and_are_no_denials(world, gateway):
    script = f"import socket; print(socket.getfqdn('ok.test'), socket.getfqdn('{BAD}'))"
    flags = ["--isolation", "process", "--allow", "ok.test", "--fail-on-deny"]
    before = len(world.resolver.queries())
    assert gateway.cli_ok("run", *flags, "--", sys.executable, "-c", script) == f"ok.test {BAD}\n"
    assert [name for kind, name in world.resolver.queries()[before:] if kind == "PTR"] == []


def test_names_under_localhost_are_the_sandbox_itself(gateway):
    box = gateway.attach()
    assert lookup(box, "app.localhost") == ["127.0.0.1"]
    assert gateway.records("--sandbox", box.id, "--denied") == []


def with_search_list(box, tmp_path, script):
    domains = "team.svc.cluster.local svc.cluster.local cluster.local"
    (tmp_path / "conf").write_text(f"nameserver {box.gateway}\nsearch {domains}\noptions ndots:5\n")
    return box.run(
        "unshare", "-m", "sh", "-c", f"mount --bind {tmp_path}/conf /etc/resolv.conf && {script}"
    )


def test_search_list_attempts_on_the_way_to_an_allowed_name_are_no_denials(make_gateway, tmp_path):
    gateway = make_gateway().start()
    box = gateway.attach(allow=["*.wild.test"])
    done = with_search_list(
        box, tmp_path, "for n in $(seq 20); do curl -sS http://n$n.wild.test/; done"
    )
    assert done.stdout.count("hello") == 20
    assert "cluster.local" not in box.curl("postern.internal").stdout
    gateway.cli_ok("detach", box.id)  # which records any denial that is still held
    assert gateway.records("--denied") == gateway.records("--type", "alert") == []
    assert (
        len({r["host"] for r in gateway.records("--type", "dns") if r.get("event") == "search"})
        == 60
    )


def test_a_name_that_only_looks_like_an_attempt_is_a_denial_and_never_leaves(world, gateway):
    box = gateway.attach(allow=["ok.test"])
    assert box.query_dns("ok.test.evil.test").rcode() == dns.rcode.NXDOMAIN
    (denial,) = wait_for(lambda: gateway.records("--sandbox", box.id, "--denied"), "the denial")
    assert (denial["host"], denial["reason"]) == ("ok.test.evil.test", "not_allowed")
    assert ("A", "ok.test.evil.test") not in world.resolver.queries()


@pytest.mark.parametrize("stand_ins", [STAND_INS, ipaddress.ip_network("100.80.0.0/16")], ids=str)
def test_a_name_gets_its_real_address_wherever_that_may_be_known(make_gateway, stand_ins):
    network = {"upstream_proxy": f"http://{SPARE[7]}:3128"}
    network |= {} if stand_ins == STAND_INS else {"stand_in_range": str(stand_ins)}
    gateway = make_gateway(network=network).start()
    box = gateway.attach(
        "--ask", "bad.test", "--ask", "*.wild.test", allow=["ok.test", "unknown.test"]
    )
    assert (box.resolve("ok.test"), box.resolve("bad.test")) == (OK, BAD)
    for name in ("unknown.test", "could-be-data.wild.test"):
        assert ipaddress.ip_address(box.resolve(name)) in stand_ins
