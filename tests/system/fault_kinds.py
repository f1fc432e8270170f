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


def pause_briefly(rng):
    time.sleep(rng.uniform(0.3, 1.2))


def kill_supervisor(scenario, _rng):
    workers = [pid for role in WORKERS for pid in scenario.gateway.pids(role)]
    scenario.gateway.stop(signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, workers)), "the workers to die")
    yield
    scenario.gateway.start()


def signal_worker(role, how):
    def fault(scenario, rng):
        os.kill(victim := rng.choice(scenario.gateway.pids(role)), how)
        yield
        wait_for(lambda: not is_alive(victim), f"the end of {role}")

    return fault


def kill_keeper(scenario, _rng):
    for lock in scenario.gateway.state.glob("sandboxes/*/keeper.lock"):
        with contextlib.suppress(OSError):
            if keeper := scenario.gateway.keeper_of(lock.parent.name):
                os.kill(keeper, signal.SIGKILL)
    yield


def flush_rules(scenario, _rng):
    scenario.gateway.yard.run("nft", "flush", "ruleset", check=True)
    yield


def fill_disk(scenario, rng):
    with scenario.disk.filled():
        pause_briefly(rng)
    yield


def block_disk(how):
    """Blocks the disk for longer than the hang timeout. No worker may be restarted for that."""

    def fault(scenario, rng):
        before = scenario.processes()
        with how(scenario.disk):
            time.sleep(rng.uniform(1.8, 2.6))
        yield
        assert scenario.processes() == before

    return fault


def restart(scenario, _rng):
    """Restarts the gateway. Secrets that came from a variable must survive without being
    set again.
    """
    scenario.gateway.stop()
    yield
    scenario.gateway.start()


def exhaust_descriptors(role):
    """Stops a process from opening more descriptors. The process keeps those that it has."""

    def fault(scenario, rng):
        victim = rng.choice(scenario.gateway.pids(role))
        before = set_descriptor_limit(victim, 3)
        pause_briefly(rng)
        with contextlib.suppress(OSError):  # the process may have been restarted
            set_descriptor_limit(victim, before)
        yield

    return fault


def set_descriptor_limit(pid, soft_limit):
    """Sets a process's descriptor limit as that process's user, since root may lack the
    capability.
    """
    owner, hard_limit = os.stat(f"/proc/{pid}"), resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if (child := os.fork()) == 0:
        try:
            os.setgid(owner.st_gid)
            os.setuid(owner.st_uid)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        raise OSError(f"cannot set the limit of {pid}")
    return hard_limit


def step_clock(scenario, rng):
    scenario.gateway.set_wall_clock(rng.uniform(-7200, 7200))
    yield


def skip_time(scenario, rng):
    scenario.gateway.advance(rng.uniform(1, 40))
    yield


def pause_server(name):
    def fault(scenario, rng):
        server = getattr(scenario.world, name).process
        server.send_signal(signal.SIGSTOP)
        pause_briefly(rng)
        server.send_signal(signal.SIGCONT)
        yield

    return fault


def trickle(peer):
    peer.sendall(head_for(bytes(3000)))
    for _ in range(10):
        time.sleep(0.1)
        peer.sendall(b"x")


BAD_RESPONSES = {
    "slow": trickle,
    "silent": lambda _: time.sleep(1),
    "wrong": lambda peer: peer.sendall(head_for(b"evil" * 1250) + b"evil" * 1250),
    "garbled": lambda peer: peer.sendall(b"\xff" * 5000),
    "failing": lambda peer: peer.sendall(b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n"),
}


def break_registry(how):
    """Breaks the registry's package files. Indexes stay intact: only a client can reject a bad
    index.
    """

    def fault(scenario, rng):
        files = [path for path in scenario.archive.files if path.startswith("pool/")]
        scenario.archive.scripts = dict.fromkeys(files, BAD_RESPONSES[how])
        scenario.bucket.objects.clear()
        pause_briefly(rng)
        scenario.archive.scripts = {}
        yield

    return fault


def break_receiver(name, how):
    def fault(scenario, rng):
        getattr(scenario, name).bad_response = BAD_RESPONSES[how]
        pause_briefly(rng)
        getattr(scenario, name).bad_response = None
        yield

    return fault


FAULTS = {
    "kill supervisor": kill_supervisor,
    **{f"kill {role}": signal_worker(role, signal.SIGKILL) for role in WORKERS},
    "kill keeper": kill_keeper,
    **{f"freeze {role}": signal_worker(role, signal.SIGSTOP) for role in WORKERS},
    **{f"starve {role}": exhaust_descriptors(role) for role in ["supervisor", *WORKERS]},
    "flush rules": flush_rules,
    "restart with secrets": restart,
    "fill disk": fill_disk,
    "freeze disk": block_disk(lambda disk: disk.frozen()),
    "slow fsync": block_disk(lambda disk: disk.slow(2)),
    "step clock": step_clock,
    "skip time": skip_time,
    "silent resolver": pause_server("resolver"),
    "silent origin": pause_server("web"),
    **{f"{how} registry": break_registry(how) for how in BAD_RESPONSES},
    **{f"{how} bucket": break_receiver("bucket", how) for how in ("slow", "wrong", "failing")},
    **{f"{how} collector": break_receiver("siem", how) for how in ("silent", "garbled")},
}
