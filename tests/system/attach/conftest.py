from pathlib import Path

import pytest


@pytest.fixture
def ipv6_forwarding(world):
    """Makes the lab's host route IPv6 for one test."""
    setting = Path("/proc/sys/net/ipv6/conf/all/forwarding")
    setting.write_text("1")
    yield
    setting.write_text("0")
