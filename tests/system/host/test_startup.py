"""Races between `serve` and `run`, and startup and shutdown on a slow host."""

import contextlib
import http.client
import os
import random
import signal
import subprocess
import time

from lab.netns import wait_for
from lab.processes import status_of

RUN = ["run", "--isolation=process", "--disk=64MiB", "--", "echo", "hi"]
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def start(gateway, *words):
    return subprocess.Popen(gateway.command(*words), env=gateway.environment, text=True, **PIPES)


def assert_only_serve_is_left(gateway):
    def has_taken_over():
        with contextlib.suppress(OSError, http.client.HTTPException):
            return gateway.pids("supervisor") == [gateway.process.pid]

    wait_for(has_taken_over, "serve to take over")
    wait_for(lambda: gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"] == [], "the removal")


def test_serve_and_run_both_succeed_whichever_starts_first(make_gateway):
    rng = random.Random(int(os.environ.get("POSTERN_SEED", "1")))
    gateway = make_gateway()
    for _ in range(8):
        with start(gateway, *RUN) as run:
            time.sleep(rng.choice([0, rng.uniform(0, 0.6)]))
            gateway.start()
            output = run.communicate(timeout=60)
        assert (run.returncode, output[0]) == (0, "hi\n"), output[1]
        assert_only_serve_is_left(gateway)
        gateway.stop()


def test_run_waits_for_as_long_as_the_gateway_makes_progress(disk, on_disk):
    gateway = on_disk().with_test_clock().start()
    gateway.stop()
    with disk.frozen():
        gateway.process = start(gateway, "serve")
        wait_for(lambda: status_of(gateway.process.pid)["State"].startswith("D"), "it to wait")
        run = start(gateway, *RUN)
        for _ in range(4):
            time.sleep(0.2)
            gateway.advance(20)
    output = run.communicate(timeout=60)
    assert (run.returncode, output[0]) == (0, "hi\n"), output[1]
    assert_only_serve_is_left(gateway)


def test_run_waits_for_a_slow_gateway_stop_and_fails_on_a_stuck_stop(make_gateway):
    gateway = make_gateway().with_test_clock().start()
    (supervisor,) = gateway.pids("supervisor")
    os.kill(*gateway.pids("auditd"), signal.SIGSTOP)  # makes the stop take a few seconds
    os.kill(supervisor, signal.SIGTERM)
    wait_for(lambda: not (gateway.state / "api.sock").exists(), "the stop to begin")
    with start(gateway, *RUN) as run:
        for _ in range(3):
            time.sleep(0.5)
            gateway.advance(20)
        time.sleep(0.3)
        assert run.poll() is None
        os.kill(supervisor, signal.SIGSTOP)
        time.sleep(0.2)
        gateway.advance(31)
        output = run.communicate(timeout=60)[1]
        os.kill(supervisor, signal.SIGCONT)
    assert run.returncode == 125 and "is stuck in starting or stopping" in output


def test_a_sandbox_that_is_not_ready_in_time_is_removed(make_gateway):
    gateway = make_gateway().with_test_clock().start()
    (supervisor,) = gateway.pids("supervisor")
    os.kill(supervisor, signal.SIGSTOP)
    with start(gateway, "create", "--isolation=process") as create:
        wait_for(lambda: gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"], "the sandbox")
        gateway.advance(151)
        output = create.communicate(timeout=60)[1]
    os.kill(supervisor, signal.SIGCONT)
    assert create.returncode == 1 and "not ready in time" in output
    wait_for(lambda: gateway.api("GET", "/v1/sandboxes")[1]["sandboxes"] == [], "its removal")
