"""The faults that test_faults.py injects into a FaultScenario.

Each fault is a generator. It yields at the moment when the gateway should start to recover.
"""

import contextlib
import os
import resource
import signal
import time

from lab.archive import head_for
from lab.netns import wait_for
from lab.processes import is_alive

WORKERS = ["control", "auditd", "reader", "dnsd", "proxyd", "pkgcache", "keyd", "exporter"]


def linger(chance):
    time.sleep(chance.uniform(0.3, 1.2))


def kill_supervisor(scene, _chance):
    everyone = [pid for role in WORKERS for pid in scene.gateway.pids(role)]
    scene.gateway.stop(signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, everyone)), "the workers to die")
    yield
    scene.gateway.start()


def strike(role, how):
    def fault(scene, chance):
        os.kill(victim := chance.choice(scene.gateway.pids(role)), how)
        yield
        wait_for(lambda: not is_alive(victim), f"the end of {role}")

    return fault


def kill_keeper(scene, _chance):
    for lock in scene.gateway.state.glob("sandboxes/*/keeper.lock"):
        with contextlib.suppress(OSError):
            if keeper := scene.gateway.keeper_of(lock.parent.name):
                os.kill(keeper, signal.SIGKILL)
    yield


def flush_rules(scene, _chance):
    scene.gateway.yard.run("nft", "flush", "ruleset", check=True)
    yield


def fill_disk(scene, chance):
    with scene.disk.filled():
        linger(chance)
    yield


def hold_up_disk(how):
    """Blocks the disk for longer than the hang timeout. No worker may be restarted for that."""

    def fault(scene, chance):
        before = scene.processes()
        with how(scene.disk):
            time.sleep(chance.uniform(1.8, 2.6))
        yield
        assert scene.processes() == before

    return fault


def restart(scene, _chance):
    """Restarts the gateway. Secrets that came from a variable must survive without being
    set again.
    """
    scene.gateway.stop()
    yield
    scene.gateway.start()


def starve(role):
    """Stops a process from opening more descriptors. The process keeps those that it has."""

    def fault(scene, chance):
        victim = chance.choice(scene.gateway.pids(role))
        before = set_descriptor_limit(victim, 3)
        linger(chance)
        with contextlib.suppress(OSError):  # the process may have been restarted
            set_descriptor_limit(victim, before)
        yield

    return fault


def set_descriptor_limit(pid, most):
    """Sets a process's descriptor limit as that process's user, since root may lack the
    capability.
    """
    facts, own = os.stat(f"/proc/{pid}"), resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if (child := os.fork()) == 0:
        try:
            os.setgid(facts.st_gid)
            os.setuid(facts.st_uid)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (most, own))
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        raise OSError(f"cannot set the limit of {pid}")
    return own


def step_clock(scene, chance):
    scene.gateway.set_wall_clock(chance.uniform(-7200, 7200))
    yield


def skip_time(scene, chance):
    scene.gateway.advance(chance.uniform(1, 40))
    yield


def silence(name):
    def fault(scene, chance):
        server = getattr(scene.world, name).process
        server.send_signal(signal.SIGSTOP)
        linger(chance)
        server.send_signal(signal.SIGCONT)
        yield

    return fault


def trickle(peer):
    peer.sendall(head_for(bytes(3000)))
    for _ in range(10):
        time.sleep(0.1)
        peer.sendall(b"x")


MISCHIEF = {
    "slow": trickle,
    "silent": lambda _: time.sleep(1),
    "wrong": lambda peer: peer.sendall(head_for(b"evil" * 1250) + b"evil" * 1250),
    "garbled": lambda peer: peer.sendall(b"\xff" * 5000),
    "failing": lambda peer: peer.sendall(b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n"),
}


def spoil_registry(how):
    """Breaks the registry's package files. Indexes stay intact: only a client can reject a bad
    index.
    """

    def fault(scene, chance):
        files = [path for path in scene.archive.files if path.startswith("pool/")]
        scene.archive.scripts = dict.fromkeys(files, MISCHIEF[how])
        scene.bucket.objects.clear()
        linger(chance)
        scene.archive.scripts = {}
        yield

    return fault


def spoil(name, how):
    def fault(scene, chance):
        getattr(scene, name).mischief = MISCHIEF[how]
        linger(chance)
        getattr(scene, name).mischief = None
        yield

    return fault


FAULTS = {
    "kill supervisor": kill_supervisor,
    **{f"kill {role}": strike(role, signal.SIGKILL) for role in WORKERS},
    "kill keeper": kill_keeper,
    **{f"freeze {role}": strike(role, signal.SIGSTOP) for role in WORKERS},
    **{f"starve {role}": starve(role) for role in ["supervisor", *WORKERS]},
    "flush rules": flush_rules,
    "restart with secrets": restart,
    "fill disk": fill_disk,
    "freeze disk": hold_up_disk(lambda disk: disk.frozen()),
    "slow fsync": hold_up_disk(lambda disk: disk.slow(2)),
    "step clock": step_clock,
    "skip time": skip_time,
    "silent resolver": silence("resolver"),
    "silent origin": silence("web"),
    **{f"{how} registry": spoil_registry(how) for how in MISCHIEF},
    **{f"{how} bucket": spoil("bucket", how) for how in ("slow", "wrong", "failing")},
    **{f"{how} collector": spoil("siem", how) for how in ("silent", "garbled")},
}
