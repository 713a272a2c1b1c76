"""A launcher's child is found, named and read in the launcher's log."""

import shutil

import pytest

from tests.support.followed import logged, stored
from tests.support.launchers import stand_in
from tests.support.processes import held_at
from tests.support.waiting import free_port


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("build", [9222, 7700])
def test_a_routers_log_is_shared_out_among_its_children(start_server, start_daemon, tiny_model, tmp_path, log, build):
    for name in ("alpha", "beta"):
        shutil.copy(tiny_model, tmp_path / f"{name}.gguf")
    router = start_server("--models-dir", tmp_path, "-ub", "16", model=None, build=build, output=log)
    daemon = start_daemon()

    logged(daemon, router, 21, "router/alpha", model="alpha")
    logged(daemon, router, 22, "router/beta", model="beta")
    logged(daemon, router, 23, "router/alpha", model="alpha")
    finding = daemon.wait_finding("small-batch")
    assert (finding["command"], "router's own flags" in finding["where"]) == (None, True)
    assert stored(daemon) == [21, 22, 23]


@pytest.mark.usefixtures("isolated")
def test_a_routers_child_that_is_seen_before_its_exec_is_not_taken_for_it(start_server, start_daemon, tiny_model):
    router = start_server("--models-dir", tiny_model.parent, model=None, under=held_at("execve"))
    daemon = start_daemon()
    daemon.wait_server(router=True)

    router.complete(model="tiny")

    daemon.wait_server("router/tiny", state="idle")
    assert daemon.wait_server(router=True)["pid"] == router.program.inner_pid


@pytest.mark.usefixtures("isolated")
def test_llama_swaps_child_is_polled_itself_and_its_log_streamed(start_server, start_daemon, tmp_path):
    asked = tmp_path / "asked"
    server = start_server(under=[*stand_in(tmp_path, "llama-swap"), "-listen", f":{free_port()}", asked])
    daemon = start_daemon()

    daemon.wait_server("llama-swap/tiny", state="idle", log="llama-swap")
    logged(daemon, server, 31)
    assert asked.read_text().split() == ["/running", "/logs/stream/org/chat"]


@pytest.mark.usefixtures("isolated")
def test_ollamas_child_goes_by_its_tag_and_is_read_in_ollamas_log(
    start_server, start_daemon, tiny_model, tmp_path, log
):
    blob, manifest = tmp_path / "blobs" / "sha256-abc123", tmp_path / "manifests" / "host" / "library" / "qwen3" / "8b"
    for path, content in ((blob, tiny_model.read_bytes()), (manifest, b'{"layers": [{"digest": "sha256:abc123"}]}')):
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    server = start_server(model=blob, under=stand_in(tmp_path, "ollama"), output=log)
    daemon = start_daemon()

    assert daemon.wait_server("ollama/qwen3:8b", log=log.name)["fit"]["kv"] == 16 * 2**20
    logged(daemon, server, 32)


@pytest.mark.usefixtures("isolated")
def test_ollamas_llama_server_is_named_by_its_front_and_fixed_in_its_terms(
    start_server, start_daemon, tiny_model, tmp_path, log
):
    blob, asked = shutil.copy(tiny_model, tmp_path / "sha256-abc123"), tmp_path / "asked"
    program, script = stand_in(tmp_path, "ollama")
    (tmp_path / "serve").symlink_to(script)
    front = ["env", "-C", tmp_path, program, "serve", "-front", free_port(), asked]
    server = start_server("-b", "16", "-ub", "16", model=blob, under=front, output=log)
    daemon = start_daemon()

    daemon.wait_server("ollama/qwen3:8b", log=log.name, state="idle")
    logged(daemon, server, 33, "ollama/qwen3:8b")
    finding = daemon.wait_finding("small-batch")

    assert (finding["title"], finding["command"]) == ("qwen3:8b reads prompts in small steps", None)
    assert "num_batch" in finding["fix"][0]
    assert "-ub" not in " ".join(finding["fix"])
    assert stored(daemon) == [33]
    assert asked.read_text().split() == ["/api/version", "/api/ps", "/api/show"]


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("program", ["lm-studio", "llmster"])
def test_lm_studios_child_keeps_one_name_across_loads(start_server, start_daemon, tmp_path, program):
    under, daemon = stand_in(tmp_path, program), start_daemon()
    for key in ("first-key", "second-key"):
        server = start_server("--api-key", key, under=under)
        daemon.wait_server("lm-studio/tiny", url=server.url, state="idle", label="tiny")
        server.program.kill()
