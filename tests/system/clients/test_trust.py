"""Stock clients trust the gateway in a launched sandbox, whatever variables the user sets."""

import json
import subprocess

import pytest
from trust import HELLO, URL, assert_fetches_inspected, launch

from lab.authority import Authority
from lab.clients import NODE
from lab.origin import with_tls
from lab.servers import Nginx, ScriptedServer
from lab.wire import read_head
from lab.world import ADDRESSES

RAW = ADDRESSES["raw.test"]
PYTHON = "/usr/bin/python3"
CHROMIUM = "chromium --headless --disable-gpu --disable-background-networking --dump-dom"
JAVA = f"""
class Fetch {{
    public static void main(String[] arguments) throws Exception {{
        new java.net.URL("{URL}").openStream().transferTo(System.out);
        System.out.println(Runtime.getRuntime().maxMemory() >> 20);
    }}
}}"""
GO = f"""
package main
import ("io"; "net/http"; "os")
func main() {{
    response, err := http.Get("{URL}")
    if err != nil {{ panic(err) }}
    io.Copy(os.Stdout, response.Body)
}}"""
PLAYWRIGHT = f"""
const {{ chromium }} = require("/tmp/playwright");
(async () => {{
    const browser = await chromium.launch({{ executablePath: "/usr/bin/chromium" }});
    const page = await browser.newPage();
    await page.goto("{URL}");
    console.log(await page.content());
    await browser.close();
}})();"""
CLIENTS = {
    "curl": f"curl -sS {URL}",
    "urllib": f"{PYTHON} -c 'import urllib.request as u; print(u.urlopen(\"{URL}\").read())'",
    "requests": f"{PYTHON} -c 'import requests; print(requests.get(\"{URL}\").text)'",
    "node": f"node -e 'fetch(\"{URL}\").then(r => r.text()).then(console.log)'",
    "chromium": f"{CHROMIUM} {URL}",
    "chromium with another home": f"mkdir /tmp/h; HOME=/tmp/h {CHROMIUM} {URL}",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_trusts_the_gateway_with_no_set_up(sdk, client):
    assert_fetches_inspected(launch(sdk), CLIENTS[client])


def test_go_trusts_the_gateway(sdk, tmp_path):
    (tmp_path / "main.go").write_text(GO)
    subprocess.run(["go", "build", "-o", "fetch", "main.go"], cwd=tmp_path, check=True)
    (box := launch(sdk)).upload(tmp_path, "/tmp/go")
    assert_fetches_inspected(box, "/tmp/go/fetch")


def test_playwright_trusts_the_gateway(sdk):
    (box := launch(sdk)).upload(NODE / "node_modules" / "playwright-core", "/tmp/playwright")
    assert_fetches_inspected(box, ["node", "-e", PLAYWRIGHT])


def test_nss_finds_the_gateways_ca_for_a_browser_that_reads_no_policies(sdk):
    """Playwright's headless shell is such a browser, but only Playwright's own site has it."""
    certutil = "certutil -d sql:$HOME/.pki/nssdb"
    listing = launch(sdk).run(f"{certutil} -N --empty-password; {certutil} -L -h Postern").text
    assert [
        line.split()[-1].split(",")[0] for line in listing.splitlines() if "Postern" in line
    ] == ["C"]


def test_chromium_keeps_the_cas_of_the_users_own_database(world, sdk, tmp_path):
    own = Authority(tmp_path)

    def serve(peer):
        read_head(peer)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nprivate")

    box = launch(sdk, passthrough=["raw.test"])
    add = "certutil -d sql:$HOME/.pki/nssdb -A -t C,, -n own"
    box.run(add, stdin=own.certificate.read_text()).check()
    with ScriptedServer(world, RAW, 443, with_tls(*own.issue(["raw.test"], tmp_path), serve)):
        assert ">private<" in box.run(f"{CHROMIUM} https://raw.test/").text
    assert_fetches_inspected(box, CLIENTS["chromium"])


@pytest.mark.parametrize("first", ["allow", "passthrough"])
def test_chromium_cannot_post_to_one_site_over_its_connection_to_another(
    world, sdk, tmp_path, first
):
    """raw.test and twin.test share an address and a certificate, so Chromium would pool them."""
    page = """<script>
        fetch("https://twin.test/upload", {method: "POST", body: "data", mode: "no-cors"})
            .finally(() => fetch("https://twin.test/done", {mode: "no-cors"}));
    </script>"""
    (tmp_path / "index.html").write_text(page)
    site = f"""server {{
        listen {RAW}:443 ssl http2; root {tmp_path};
        ssl_certificate {world.certificate}; ssl_certificate_key {world.key};
    }}"""
    rules = {"allow": ["GET twin.test"]}
    rules.setdefault(first, []).append("raw.test")
    box = launch(sdk, **rules)
    add = "certutil -d sql:$HOME/.pki/nssdb -A -t C,, -n lab"
    box.run(add, stdin=world.authority.certificate.read_text()).check()
    with Nginx(world, tmp_path / "nginx", site, (RAW, 443)) as nginx:
        box.run(f"{CHROMIUM} --virtual-time-budget=5000 https://raw.test/", timeout="2m")
        seen = {(host, method, path) for _, host, method, path, _ in nginx.requests()}
    assert {each for each in seen if each[0] == "twin.test"} == {("twin.test", "GET", "/done")}
    denied = [r for r in box.records(denied=True) if r["host"] == "twin.test"]
    assert {(r["method"], r["reason"]) for r in denied} == {("POST", "request_not_allowed")}


@pytest.mark.parametrize("variable", ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"])
def test_java_gets_both_the_users_options_and_the_gateways_ca(sdk, variable):
    own_store = "-Djavax.net.ssl.trustStore=/nowhere -Djavax.net.ssl.trustStoreType=PKCS12"
    (box := launch(sdk, env={variable: f"-Xmx256m {own_store}"})).write("/tmp/Fetch.java", JAVA)
    hello, heap = box.run("java /tmp/Fetch.java").check().text.splitlines()
    assert hello == HELLO and 200 < int(heap) <= 256
    assert_fetches_inspected(box, "java /tmp/Fetch.java", env={variable: "-Xmx128m"})


@pytest.mark.parametrize(
    ("variable", "client"),
    [
        ("CURL_CA_BUNDLE", "curl"),
        ("SSL_CERT_FILE", "urllib"),
        ("REQUESTS_CA_BUNDLE", "requests"),
        ("NODE_EXTRA_CA_CERTS", "node"),
    ],
)
def test_the_users_own_ca_is_trusted_beside_the_gateways(world, sdk, tmp_path, variable, client):
    own = Authority(tmp_path)

    def serve(peer):
        read_head(peer)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nprivate")

    box = launch(sdk, passthrough=["raw.test"], env={variable: "/tmp/own.pem"})
    box.write("/tmp/own.pem", own.certificate.read_text())
    assert_fetches_inspected(box, CLIENTS[client])
    with ScriptedServer(world, RAW, 443, with_tls(*own.issue(["raw.test"], tmp_path), serve)):
        assert "private" in box.run(CLIENTS[client].replace("ok.test", "raw.test")).text


def test_npm_trusts_the_gateway_although_its_npmrc_sets_cafile(world, sdk, tmp_path):
    document = {"name": "thing", "dist-tags": {"latest": "1.2.3"}}
    document["versions"] = {"1.2.3": {"name": "thing", "version": "1.2.3"}}
    (world.files / "thing").write_text(json.dumps(document))
    box = launch(sdk)
    box.write("/tmp/own.pem", Authority(tmp_path).certificate.read_text())
    box.run("echo cafile=/tmp/own.pem >~/.npmrc").check()
    view = f"npm view --fetch-retries=0 --no-update-notifier --registry {URL}files/ thing version"
    assert box.run(view).check().text == "1.2.3\n"


def test_git_keeps_the_users_settings_beside_the_gateways(sdk, origin):
    subprocess.run(["git", "init", "-q", "--bare", origin.repositories / "a.git"], check=True)
    own = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "me"}
    box = launch(
        sdk, env=own | {"GIT_SSL_CAINFO": "/nowhere"}, secrets={"TOKEN": ("real", ["api.test"])}
    )
    origin.git_credentials = "Basic eC1hY2Nlc3MtdG9rZW46cmVhbA=="  # x-access-token:real
    script = "git clone -q https://api.test/a.git /tmp/a && git config user.name"
    assert box.run(script).check().text == "me\n"
