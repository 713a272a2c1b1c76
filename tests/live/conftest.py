from functools import partial

import pytest

from tests.support.daemon import IGNORE_LOAD, Daemon
from tests.support.llama import LlamaServer
from tests.support.model import write_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture(scope="session")
def slow_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("slow") / "slow.gguf", layers=8, width=512)


@pytest.fixture
def isolated(launcher):
    """Servers and daemon share a PID namespace, and discovery is on."""
    launcher.isolate()


@pytest.fixture
def start_server(launcher, tiny_model):
    return partial(LlamaServer, launcher, model=tiny_model)


@pytest.fixture
def start_daemon(launcher, tmp_path):
    daemons = []

    def start(**options):
        daemons.append(Daemon(launcher, tmp_path / f"daemon{len(daemons)}", **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        assert "Traceback" not in daemon.log
        assert "failed with" not in daemon.log


@pytest.fixture
def own_config(tmp_path, sysfs):
    """For a command that watches by itself, with no daemon."""
    (tmp_path / "load.yaml").write_text(IGNORE_LOAD)
    (path := tmp_path / "own.yaml").write_text(f"state_dir: state\nsysfs_root: {sysfs.root}\nrule_paths: load.yaml\n")
    return path


@pytest.fixture
def log(tmp_path):
    with (tmp_path / "server.log").open("ab") as file:
        yield file
