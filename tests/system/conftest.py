import contextlib

import pytest

from lab.gateway import Gateway
from lab.paths import BUILD
from lab.world import World

PROGRAMS = BUILD / "asan"


@pytest.fixture(scope="session")
def world():
    return World()


@pytest.fixture(scope="module")
def gateway(world):
    """One for a whole file, for tests that leave it in working order."""
    with Gateway(world, PROGRAMS) as made:
        yield made.start()
        assert made.records("--type", "alert") == []
        made.must("log", "verify")


@pytest.fixture
def make_gateway(world):
    """Makes gateways of the test's own, with changes to the config. They are not started."""
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(Gateway(world, PROGRAMS, **config))
