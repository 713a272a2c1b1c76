import re
import stat

import pytest

from llama_watchdog.service.errors import ServiceError
from llama_watchdog.service.target import save_target
from llama_watchdog.userfiles.document import Document

URL = "json://127.0.0.1:9/s3cret"

FILES = {
    "empty": ("", []),
    "comments": ("# one\n# notify: desktop", []),
    "other keys": ("interval:    5s   # one\r\nservers:\r\n- http://127.0.0.1:1\r\n", []),
    "empty key": ("notify:  # one\n# two\ninterval: 5s\n", []),
    "block": ("notify:\n-   desktop  # one\n\n# two\ninterval: 5s\n", ["desktop"]),
    "flow": ("# one\nnotify: [desktop]  # two\ninterval: 5s\n", ["desktop"]),
    "off": ("notify: []  # one\n", []),
    "one item": ("notify: desktop  # one\n", ["desktop"]),
    "one mapping": ("notify:\n  url: desktop  # one\n", [{"url": "desktop"}]),
    "json": ('{"interval": "5s"}', []),
}


@pytest.mark.parametrize(("text", "kept"), FILES.values(), ids=FILES)
def test_the_target_is_added_and_the_rest_is_kept(text, kept, tmp_path):
    file = tmp_path / "a: #b" / "config.yaml"
    file.parent.mkdir()
    file.write_text(text)
    before = Document.read(file).data or {}

    secret = save_target(file, URL)

    assert Document.read(file).data == before | {"notify": [*kept, {"url_file": str(secret)}]}
    assert all(comment in file.read_text() for comment in re.findall(r"# \w+", text))
    assert (secret.read_text(), stat.S_IMODE(secret.stat().st_mode)) == (URL + "\n", 0o600)


def test_a_link_a_mode_the_desktop_and_an_earlier_secret_survive(tmp_path):
    real, link = tmp_path / "dotfiles.yaml", tmp_path / "config.yaml"
    real.touch(mode=0o640)
    link.symlink_to(real)

    first, second = save_target(link, URL, keep_desktop=True), save_target(link, URL + "2")

    assert Document.read(real).data == {"notify": ["desktop", {"url_file": str(first)}, {"url_file": str(second)}]}
    assert (first.read_text(), stat.S_IMODE(real.stat().st_mode)) == (URL + "\n", 0o640)


def test_a_file_that_an_edit_would_change_is_left_alone(tmp_path):
    file, text = tmp_path / "config.yaml", "servers: &none []\nnotify: *none\n"
    file.write_text(text)
    with pytest.raises(ServiceError, match="left as it is"):
        save_target(file, URL)
    assert file.read_text() == text
