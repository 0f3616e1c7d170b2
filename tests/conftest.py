"""Guards for every test: loopback only, and no task left running."""

import asyncio
import gc
import inspect
import ipaddress
import os
import socket
from dataclasses import replace

import pytest

# google-auth reads this once, when imported; without it, it probes a metadata address.
os.environ["NO_GCE_CHECK"] = "true"
for _name in list(os.environ):
    if _name.upper().endswith("_PROXY") or _name.startswith(("SLACK_", "VAST_", "GOOGLE_", "HUNTER_")):
        del os.environ[_name]


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", None)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Refuse any other address, and fail the test even if the code under it swallows the refusal."""
    refused = []

    def guard(owner, name, host_of):
        real = getattr(owner, name)

        def guarded(*args, **kwargs):
            if not is_loopback(host := host_of(*args)):
                refused.append(host)
                raise OSError(f"tests reach loopback only, not {host}")
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, guarded)

    for method in ("connect", "connect_ex"):
        guard(socket.socket, method, lambda _, address: address[0] if isinstance(address, tuple) else None)
    guard(socket, "getaddrinfo", lambda host, *_: host)
    yield
    assert not refused


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """Keep tests away from the developer's config, credentials and demo state."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "CLOUDSDK_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def no_task_left():
    """Set up before a test's other async fixtures, so it looks after they have all closed."""
    yield
    await asyncio.sleep(0)
    left = asyncio.all_tasks() - {asyncio.current_task()}
    assert not left, f"tasks left running: {[task.get_name() for task in left]}"


def pytest_collection_modifyitems(items):
    for item in items:
        test = getattr(item, "obj", None)
        if inspect.iscoroutinefunction(test) and "no_task_left" not in item.fixturenames:
            item.fixturenames.insert(0, "no_task_left")


def pytest_collection_finish():
    """Spare the garbage collector from walking every module and test again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def world():
    from tests.world import World  # after the environment is set, above

    return World()


@pytest.fixture
def seldom_watching(world):
    """For long waits on virtual time, where looking for other processes' writes is most of the cost."""
    world.intervals = replace(world.intervals, watch_s=5)
