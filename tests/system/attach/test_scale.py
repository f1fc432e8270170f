"""More sandboxes than one bridge has ports."""

import concurrent.futures
import resource

from lab import wire
from lab.sandbox import Sandbox

COUNT = 1100


def test_1100_sandboxes_work_at_once_with_two_workers(world, make_gateway):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    gateway = make_gateway(workers=2).start()

    def attach(number):
        path = gateway.new_namespace().path
        request = {"netns": str(path), "policy": {"allow": [f"n{number}.wild.test"]}}
        status, info = gateway.api("POST", "/v1/sandboxes", request)
        assert status == 201, info
        return Sandbox(path, info, world.authority.certificate)

    def check_all():
        connections = [box.connect(f"n{n}.wild.test", 80) for n, box in enumerate(boxes)]
        for offset, expected in [(0, 200), (1, 403)]:
            for number, connection in enumerate(connections):
                connection.sendall(wire.get(f"n{number + offset}.wild.test"))
            assert {wire.read_response(connection)[0] for connection in connections} == {expected}
        for connection in connections:
            connection.close()

    boxes = [attach(number) for number in range(COUNT)]
    assert len({box.address for box in boxes}) == COUNT
    check_all()
    served = {r["sandbox"]: r["host"] for r in gateway.records("--type", "connect")}
    assert served == {box.id: f"n{number}.wild.test" for number, box in enumerate(boxes)}

    gateway.stop()
    gateway.start()
    check_all()

    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        deleted = pool.map(lambda box: gateway.api("DELETE", f"/v1/sandboxes/{box.id}")[0], boxes)
        assert set(deleted) == {204}
    assert gateway.yard.run("ip", "-o", "link", "show", "type", "veth").stdout == ""
    assert gateway.records("--type", "alert") == []


def test_a_sandboxs_first_datagram_is_never_lost(world, make_gateway):
    """The kernel starts a new link from a work queue, which deleted namespaces keep busy."""
    gateway = make_gateway().start()
    for _ in range(300):
        namespace = gateway.new_namespace()
        info = gateway.api("POST", "/v1/sandboxes", {"netns": str(namespace.path)})[1]
        box = Sandbox(namespace.path, info, world.authority.certificate)
        assert box.resolve("postern.internal")
        gateway.api("DELETE", f"/v1/sandboxes/{box.id}")
        namespace.delete()
