from pathlib import Path

import pytest

from llama_watchdog.config.load import load_config, read_api_keys
from llama_watchdog.notify.targets import read_recipients
from llama_watchdog.userfiles.problems import BadInputError


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **flags):
        Path("c.yaml").write_text(text)
        return load_config(Path("c.yaml"), flags)

    return load


@pytest.mark.parametrize("text", ["", "# nothing\n", "servers:\nnotify:\ninterval:\n"])
def test_an_empty_file_is_the_defaults(load, text):
    assert load(text).settings.model_dump() == load_config().settings.model_dump()


def test_flags_win_over_variables_and_variables_over_the_file(load, monkeypatch):
    text = "interval: 5s\ndiscover: no\nsysfs_root: /host/sys"
    monkeypatch.setenv("LLAMA_WATCHDOG_INTERVAL", "4 sec")
    monkeypatch.setenv("LLAMA_WATCHDOG_DISCOVER", "1")

    settings = load(text, interval="500ms").settings
    assert (settings.interval, settings.discover, settings.sysfs_root) == (0.5, True, Path("/host/sys"))
    assert load(text).settings.interval == 4


@pytest.mark.parametrize("value", ["http://a:1", '["http://a:1"]', '[{"url": "http://a:1/v1/"}]'])
def test_a_variable_gives_one_item_or_a_json_list(monkeypatch, value):
    monkeypatch.setenv("LLAMA_WATCHDOG_SERVERS", value)
    assert [server.url for server in load_config().settings.servers] == ["http://a:1"]


def test_one_item_stands_for_a_list(load):
    settings = load("notify: json://127.0.0.1:9/x\nservers: {url: 'http://a:1'}\nrule_paths: /r").settings
    assert (len(settings.notify), settings.servers[0].label, settings.rule_paths) == (1, "a:1", [Path("/r")])


def test_the_file_is_found_in_the_users_folder_and_paths_are_relative_to_it(tmp_path):
    folder = tmp_path / "xdg-config" / "llama-watchdog"
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text("rule_paths: [mine]\nservers: [{url: 'http://a', api_key_file: key}]")
    (folder / "key").write_bytes("# the key\r\n0123\r\n".encode("utf-16"))

    config = load_config()
    assert config.settings.rule_paths == [folder / "mine"]
    assert read_api_keys(config)[0].api_key.get_secret_value() == "0123"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("discovery: true", "1:1: unknown key 'discovery'; did you mean 'discover'?"),
        ("servers:\n  - {url: 'http://a', apikey: s3cret}", "2:23: unknown key 'apikey'; did you mean 'api_key'?"),
        ("servers:\n  - name: a", "2:5: the key 'url' is missing"),
        ("interval: 2 parsecs", "1:11: interval: unknown unit 'parsecs'"),
        ("interval: 0s", "1:11: interval: the interval must lie between"),
        ("discover: perhaps", "1:11: discover: expected true or false"),
        ("servers: [htp://a:1]", "1:11: url: a URL starts with http:// or https://; did you mean 'http://'?"),
        ("servers: localhost:8080", "1:10: url: a URL starts with http://"),
        ("servers: http://a:80800", "1:10: url: the URL's port"),
        ("servers: http://me:s3cret@a", "1:10: url: the URL cannot hold a user or password"),
        ("servers: http://a/upstream/qwen", "1:10: url: polling this URL would load a model"),
        ("servers: [http://a, http://a/v1]", "1:21: two servers have this url"),
        ("servers: {url: 'http://a', api_key_file: absent}", "1:42: api_key_file: "),
        ("servers: {url: 'http://a', api_key: 's3crét'}", "1:37: api_key: an API key is one line of plain ASCII"),
        ("heartbeat_url: s3cret", "1:16: heartbeat_url: a URL starts with"),
        ("notify: destkop", "1:9: url: a target is 'desktop' or an apprise URL; did you mean 'desktop'?"),
        (
            "notify: [desktop, discrod://s3cret/x]",
            "1:19: notify: unknown kind of target 'discrod://'; did you mean 'discord://'?",
        ),
        ("notify: tgram://s3cret", "1:9: notify: apprise cannot use this tgram:// URL"),
        ("notify: ntfy://127.0.0.1:9", "1:9: notify: this ntfy URL would send to the public ntfy.sh"),
        ("notify: {url: desktop, min_severity: high}", "1:38: min_severity: unknown severity 'high'"),
        ("notify:\n- json://u:s3cret@a/x:\n    min_severity: info", "2:3: unknown key 'json:...'"),
        ("servers: http://127.0.0.1.8080", "1:10: url: the URL's host is neither"),
        ("notify: json://127.0.0.1:99999/x", "1:9: notify: the URL's port"),
        ("- interval: 2s", "1:1: expected `key: value` lines"),
    ],
)
def test_mistakes_have_their_place_and_never_quote_a_secret(load, text, complaint):
    def check():
        config = load(text)
        read_api_keys(config)
        read_recipients(config)

    with pytest.raises(BadInputError) as caught:
        check()
    assert str(caught.value).startswith(f"c.yaml:{complaint}")
    assert "s3cr" not in str(caught.value)


@pytest.mark.parametrize(
    ("variable", "complaint"),
    [("INTERVAL", "LLAMA_WATCHDOG_INTERVAL: interval: 'x'"), ("INTERVALL", "did you mean LLAMA_WATCHDOG_INTERVAL")],
)
def test_a_mistake_in_a_variable_names_it(monkeypatch, variable, complaint):
    monkeypatch.setenv(f"LLAMA_WATCHDOG_{variable}", "x")
    with pytest.raises(BadInputError, match=complaint):
        load_config()
