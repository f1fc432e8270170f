import contextlib

import pytest

from lab.cluster import Cluster
from lab.cluster_chart import Chart
from lab.gateway import Gateway
from lab.origin import Origin
from lab.paths import PROGRAMS
from lab.registries import Registries
from lab.world import World


@pytest.fixture(scope="session")
def world():
    return World()


@pytest.fixture(scope="session")
def cluster(world):
    with Cluster(world) as created:
        yield created


@pytest.fixture(scope="module")
def chart(cluster):
    """The chart, which a file installs with upgrade(). After the file, the pods that it left in
    other namespaces are deleted, and the chart is uninstalled.
    """
    yield (created := Chart(cluster))
    others = "--field-selector=metadata.namespace!=kube-system,metadata.namespace!=postern"
    cluster.kubectl("delete", "deployments,jobs,pods", "--all-namespaces", others)
    created.uninstall()


@pytest.fixture
def origin(world):
    with Origin(world) as created:
        yield created


@pytest.fixture
def registries(world):
    with Registries(world) as created:
        yield created


@pytest.fixture
def make_gateway(world):
    """A factory of gateways that run on the lab's host, outside the cluster."""
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(Gateway(world, PROGRAMS, **config))
