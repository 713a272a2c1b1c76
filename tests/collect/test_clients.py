import socket
import subprocess
import sys

import pytest

from llama_watchdog.collect.clients import Clients, name_of_command


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/home/a/.venv/bin/python3.12 /home/a/.venv/bin/aider --model x", "aider"),
        ("python -u -X utf8 -m aider.main --message hello", "aider"),
        ("python /opt/sorter/main.py", "sorter"),
        ("/usr/bin/node --no-warnings --require hook.js /usr/lib/node_modules/claude-code/cli.js -p hi", "claude-code"),
        ("node /a/node_modules/@google/gemini-cli/dist/index.js", "gemini-cli"),
        ("/home/a/.opencode/bin/.opencode run", "opencode"),
        ("java -Xmx2g -jar /opt/chatty.jar", "chatty"),
        (r"C:\Tools\Codex.exe exec", "Codex"),
        ("uv tool run --from aider-chat aider", "aider"),
        ("npx -y opencode-ai@1.2.3", "opencode-ai"),
        ("env KEY=secret bash -e ./ask.sh", "bash"),
        ("curl -d secret http://localhost", "curl"),
        ("python -c secret", "python"),
        ("python -Ic secret", "python"),
        ("bash -s secret", "bash"),
        ("python", "python"),
        ("uvx --python 3.12 aider", "aider"),
        ("uv run --index secret aider", "uv"),
        ("env -u FOO aider", "aider"),
        ("python /home/alice/main.py", "main"),
        ("python /bin/watchdogctl trace --json -- opencode run", "opencode"),
    ],
)
def test_a_program_has_the_name_that_its_owner_knows(command, name):
    assert name_of_command(command.split()) == name


def test_a_name_is_never_a_sentence_or_a_terminals_command():
    assert name_of_command(["node", "--title", "my secret plan", "x.js"]) == "node"
    assert name_of_command(["npm exec llm my secret/plan", "", ""]) == "npm"
    assert name_of_command(["/usr/share/code/code --type=utility --token=secret"]) == "code"
    assert name_of_command(["evil\x1b[2J"]) == "evil?[2J"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_connection_leads_to_its_program_and_then_to_its_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (script := tmp_path / "aider").write_text(
            f"import socket; socket.create_connection(('127.0.0.1', {port})).recv(1)"
        )
        with subprocess.Popen([sys.executable, script]):
            connection, peer = listener.accept()
            with connection:
                assert Clients(port).name(*peer) == "aider"
        assert Clients(port).name(*peer) == "127.0.0.1"
        assert Clients(port).name("::ffff:192.0.2.7", 1) == "192.0.2.7"
