import os
import signal
from functools import cache

import pytest
from hypothesis import settings

from llama_watchdog.collect.gpu.nvidia import NvidiaSource
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.document import Document
from tests.support import needs, nvml
from tests.support.hardware import Sysfs
from tests.support.processes import Launcher
from tests.support.servers import Webhook

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """All of tests/live/ is live, and so is a test on the stand-in NVIDIA library, which takes a C compiler."""
    for item in items:
        if item.path.is_relative_to(needs.ROOT / "tests" / "live") or "nvml_library" in item.fixturenames:
            item.add_marker(pytest.mark.live)


@pytest.hookimpl(tryfirst=True)  # before fixtures are made
def pytest_runtest_setup(item):
    needs.in_quick_test = item.get_closest_marker("live") is None


@pytest.fixture(autouse=True, scope="session")
def _signals_reach_children():
    """A background job, or one under nohup, ignores these. Children inherit that, but not a handler."""
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True, scope="session")
def _shipped_rules_are_parsed_once():
    """Hundreds of tests load the rules, and would spend most of their time on the same YAML."""
    read, read_once, shipped = Document.read, cache(Document.read), shipped_folder("rules")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Document, "read", lambda path: read_once(path) if path.parent == shipped else read(path))
        yield


@pytest.fixture(autouse=True)
def _away_from_the_user(monkeypatch, tmp_path):
    """No test reads the developer's configuration, or reaches their desktop."""
    for name in list(os.environ):
        if name.startswith(("LLAMA_", "DBUS_", "XDG_")) or name in ("STATE_DIRECTORY", "RUNTIME_DIRECTORY", "COLUMNS"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg-config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))
    monkeypatch.setattr("llama_watchdog.config.paths.SYSTEM_CONFIG_DIR", tmp_path / "etc")


@pytest.fixture
def launcher():
    launcher = Launcher()
    yield launcher
    launcher.close()


@pytest.fixture
def webhook():
    hook = Webhook()
    yield hook
    hook.close()


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    return nvml.build_library(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def driver(nvml_library, tmp_path):
    return nvml.Driver(nvml_library, tmp_path / "driver")


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path / "sys")


@pytest.fixture
def nvidia(driver, monkeypatch):
    """The real source, with its child process on the stand-in driver."""
    for name, value in driver.env.items():
        monkeypatch.setenv(name, value)
    source = NvidiaSource()
    yield source
    source.close()
