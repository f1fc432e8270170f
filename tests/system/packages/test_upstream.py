"""The cache as a client of registries: their refusals, their rate limits and their misses."""

import pytest


def answer(status, *fields):
    lines = [f"HTTP/1.1 {status} No", "Content-Length: 0", "Connection: close", *fields]
    return lambda connection: connection.sendall("\r\n".join([*lines, "", ""]).encode())


def test_a_rate_limit_costs_one_request_and_reaches_guests_with_its_header(cache, registries):
    registries.npm("lib", "1.0.0")
    stored = registries.npm("stored", "1.0.0")
    box = cache.attach_with_packages("npm")
    assert box.outcome(stored) == "served"
    registries.scripts["npm.test/lib"] = answer(429, "Retry-After: 600")
    registries.requested.clear()
    for location in ["npm.test/lib"] * 9 + ["npm.test/other"]:
        response, _ = box.fetch(location)
        assert response.status == 429
        assert 0 < int(response.headers["Retry-After"]) <= 600
    assert box.outcome(stored) == "served"
    assert registries.requested == ["npm.test/lib"]

    registries.scripts.clear()
    cache.advance(601)
    assert box.outcome("npm.test/lib") == "served"


@pytest.mark.parametrize("status", [401, 403, 451])
def test_a_registrys_refusal_keeps_its_status_and_is_remembered_briefly(cache, registries, status):
    registries.npm("lib", "1.0.0")
    registries.scripts["npm.test/lib"] = answer(status)
    box = cache.attach_with_packages("npm")
    assert [box.fetch("npm.test/lib")[0].status for _ in range(3)] == [status] * 3
    assert registries.requested == ["npm.test/lib"]

    registries.scripts.clear()
    cache.advance(31)
    assert box.outcome("npm.test/lib") == "served"


def test_a_server_error_keeps_its_status_and_is_not_remembered(cache, registries):
    registries.npm("lib", "1.0.0")
    registries.scripts["npm.test/lib"] = answer(503)
    box = cache.attach_with_packages("npm")
    assert box.fetch("npm.test/lib")[0].status == 503
    registries.scripts.clear()
    assert box.outcome("npm.test/lib") == "served"


def test_a_missing_version_is_looked_for_once_and_found_after_it_is_published(cache, registries):
    missing = registries.npm("lib", "1.0.0").replace("1.0.0", "2.0.0")
    box = cache.attach_with_packages("npm")
    assert box.outcome("npm.test/lib") == "served"
    registries.requested.clear()
    assert [box.outcome(missing) for _ in range(5)] == ["not_in_registry"] * 5
    assert registries.requested == ["npm.test/lib"]

    registries.npm("lib", "2.0.0")
    cache.advance(31)
    assert box.outcome(missing) == "served"
