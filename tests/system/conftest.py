import contextlib
import os
import signal

import pytest
from openapi import check_call, check_sdk_call
from projects import FIRST_FILES, Project

import postern
from lab.debian import ImageShelf, Mirror
from lab.disk import MIB, Disk
from lab.gateway import WAYS_IN, Gateway, merged
from lab.origin import Origin
from lab.paths import PROGRAMS
from lab.registries import CONFIG, Registries
from lab.world import World
from postern.transport import Transport

ALERTS_OF_GUESTS = {"denial_burst", "private_attempt", "spoofing", "dns_tunnel", "unusual_upload"}
TEST_SECONDS_MAX = 1800  # twice the time allowed for building the guest image


@pytest.fixture(scope="session", autouse=True)
def every_call_is_held_against_the_openapi_file():
    call = Gateway.api

    def checked(gateway, method, path, body=None):
        status, answer = call(gateway, method, path, body)
        check_call(method, path, body, status, answer)
        return status, answer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Gateway, "api", checked)
        patch.setattr(Transport, "call", check_sdk_call(Transport.call))
        yield


@pytest.fixture(autouse=True)
def no_test_waits_for_ever():
    """Fails a test that hangs, as on a pipe read. The timer repeats, since cleanup may hang too."""

    def give_up(*_):
        pytest.fail(f"the test took more than {TEST_SECONDS_MAX} s")

    if "POSTERN_FAULTS" not in os.environ:  # ./dev faults may run for any length of time
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, TEST_SECONDS_MAX, 60)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture(scope="session")
def world():
    return World()


@pytest.fixture(scope="module")
def gateway(world):
    """A running gateway that a whole file shares. Tests must leave it in working order."""
    with Gateway(world, PROGRAMS) as made:
        yield made.start()
        assert {r["reason"] for r in made.records("--type", "alert")} <= ALERTS_OF_GUESTS
        made.must("log", "verify")


@pytest.fixture
def make_gateway(world):
    """A factory of gateways for one test. It takes config changes, and does not start the
    gateway.
    """
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(Gateway(world, PROGRAMS, **config))


@pytest.fixture
def disk(tmp_path):
    """A disk that is small enough for one sandbox to fill."""
    with Disk(tmp_path, 320 * MIB) as made:
        yield made


@pytest.fixture
def on_disk(disk, make_gateway):
    """Like make_gateway, with the state directory on `disk`."""
    return lambda **config: make_gateway(**{"state": disk.root / "state"} | config)


@pytest.fixture(scope="module", params=WAYS_IN)
def way_in(request):
    return request.param


@pytest.fixture(scope="module")
def running_origin(world):
    with Origin(world) as made:
        yield made


@pytest.fixture
def origin(running_origin):
    running_origin.seen.clear()
    running_origin.git_credentials = None
    return running_origin


@pytest.fixture
def registries(world):
    with Registries(world) as made:
        yield made


@pytest.fixture
def make_cache(make_gateway, registries):
    """A factory of running gateways that use the lab's registries and have a test clock."""

    def make(**config):
        return make_gateway(**merged({"registries": CONFIG}, config)).with_test_clock().start()

    return make


@pytest.fixture
def cache(make_cache):
    return make_cache()


@pytest.fixture(scope="module")
def mirror(world):
    with Mirror(world) as made:
        yield made


@pytest.fixture(scope="module")
def make_launcher(world, mirror):
    """A factory of running gateways that have the default image and last for the whole file."""
    with contextlib.ExitStack() as stack:

        def make(path="", **config):
            made = stack.enter_context(Gateway(world, PROGRAMS, **merged(mirror.config, config)))
            made.environment["PATH"] = f"{path}:{made.environment['PATH']}"
            ImageShelf(world, "default").supply(made.start())
            return made

        yield make


@pytest.fixture
def sdk(gateway):
    """An SDK client for the file's gateway. Sandboxes that the test leaves behind are removed."""
    yield (client := postern.Client(gateway.state / "api.sock"))
    for sandbox in client.sandboxes():
        sandbox.delete(force=True)


@pytest.fixture(params=["microvm", "process"])
def isolation(request):
    return request.param


@pytest.fixture
def project(gateway, sdk, tmp_path):
    """A git repository with one commit. Sandboxes that the test leaves behind are removed."""
    return Project(gateway, tmp_path / "project").init(FIRST_FILES)
