import pytest

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.userfiles.problems import BadInputError

RULE = """\
rules:
  - id: mine
    severity: warning
    when: gpu.temperature > 83C and gpu.utilization > 90%
    for: 2m
    title: Hot
    fix: Cool it.
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(*texts):
        paths = [tmp_path.relative_to(tmp_path) / f"{name}.yaml" for name in "ab"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return {rule.id: rule for rule in load_rules(paths)}

    return load


@pytest.mark.parametrize(
    "saved",
    [
        RULE.encode("utf-8-sig"),
        RULE.replace("\n", "\r\n"),
        RULE.replace("\n", "\r\n").encode("utf-16"),
        RULE.encode("utf-16-be"),
        RULE.replace("83C", "83°C").encode("cp1252"),
        RULE.replace("83C", "83 °C").replace("90%", "90 %").replace("2m", "2 min").replace("warning", "Warning"),
        RULE.replace("  ", "\u00a0\u00a0"),
        f"---\n{RULE}    evidence:\n---\n",
    ],
    ids=["bom", "crlf", "notepad", "utf-16 without bom", "ansi", "spelling", "pasted", "markers"],
)
def test_files_as_people_save_them(load, saved):
    rule = load(saved)["mine"]
    assert (rule.spec.for_, rule.spec.severity, rule.about) == (120, "warning", "gpu")
    assert rule.when({"gpu.temperature": 84, "gpu.utilization": 0.91}, []) is True
    assert rule.when({"gpu.temperature": 83, "gpu.utilization": 0.91}, []) is False


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "rules:\n", "rules: []"])
def test_an_empty_file_adds_nothing(load, text):
    assert load(text).keys() == load().keys()


def test_an_override_changes_only_the_keys_that_it_gives(load):
    shipped = load()["gpu-thermal-throttle"].spec
    rules = load(
        "rules:\n- {id: gpu-thermal-throttle, severity: critical, params: {slowed_to: 70 %}}\n"
        "- {id: swapping, enabled: no}"
    )

    changed = shipped.model_dump() | {"severity": "critical", "params": shipped.params | {"slowed_to": "70 %"}}
    assert rules["gpu-thermal-throttle"].spec.model_dump() == changed
    assert not rules["swapping"].spec.enabled


def test_a_later_file_may_override_a_users_rule(load):
    assert load(RULE, "rules: [{id: mine, for: 5s}]")["mine"].spec.for_ == 5


def test_params_may_be_lists_and_spans(load):
    text = "rules: [{id: r, params: {bad: [f32, q4_1, \"'8b'\"], span: 1m}, title: t, fix: x,"
    rule = load(text + " when: 'config.cache_type_k in params.bad or avg(gpu.fan, params.span) > 0'}]")["r"]
    assert rule.when({"config.cache_type_k": "q4_1"}, []) is True
    assert rule.windows[0].span == 60


CYCLE = """rules:
- {id: x, when: 'true', title: t, fix: f, explains: y}
- {id: y, when: 'true', title: t, fix: f, explains: x}"""


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (RULE.replace("severity", "severty"), "3:5: unknown key 'severty'; did you mean 'severity'?"),
        (RULE.replace("warning", "warn"), "3:15: severity: unknown severity 'warn'; did you mean 'warning'?"),
        (RULE.replace("2m", "2 mintes"), "5:10: for: unknown unit 'mintes'; did you mean 'minutes'?"),
        (RULE.replace("utilization", "utilisation"), "4:37: unknown signal 'gpu.utilisation'; did you mean"),
        (RULE.replace("83C", "5GiB"), "4:29: cannot compare gpu.temperature, a temperature (°C) with a size"),
        (RULE.replace("when: ", "when: >\n      true and\n      ").replace("83C", "8W"), "6:25: cannot compare"),
        (RULE.replace("Hot", '"{gpu.nam} is hot"'), "6:14: unknown signal 'gpu.nam'"),
        (RULE.replace("Hot", '"{gpu.name is hot"'), "6:13: this '{' has no partner"),
        (RULE.replace("Hot", "{gpu.name} is hot"), "put the text in quotes"),
        (RULE.replace("Hot", "{gpu.name}"), "6:12: title: expected text; put it in quotes"),
        (RULE.replace("    title: Hot\n", ""), "2:5: rule 'mine' needs a 'title'"),
        (RULE.replace("    for", "\tfor"), "use spaces, not tabs"),
        (RULE.replace("Cool it.", "{text: t, set: {contxt: 1}}"), "7:26: unknown setting 'contxt'; did you mean"),
        (RULE.replace("Cool it.", "{text: t, set: {cache_ram: 2048}}"), "7:37: cache_ram: 2048 needs a unit"),
        (RULE.replace("Cool it.", "{text: t, set: {context: '{gpu.power}'}}"), "a power, where a number of tokens"),
        (RULE + RULE.removeprefix("rules:\n"), "8:9: duplicate id 'mine', first used at a.yaml:2:9"),
        (RULE + "    for: 3m\n", "8:5: the key 'for' is given twice, first on line 5"),
        (RULE + "    explains: [swaping]\n", "8:16: unknown rule 'swaping'; did you mean 'swapping'?"),
        (RULE + "    explains: mine\n", "8:15: 'explains' forms a cycle: mine -> mine"),
        (CYCLE, "3:53: 'explains' forms a cycle: "),
        ("rules: [{id: memory-pressure, explains: swapping}]", "1:41: 'explains' forms a cycle"),
        ("rules: [{id: smal-batch, enabled: false}]", "1:14: there is no rule 'smal-batch' to override; did you"),
        ("rules: [{id: small-batch, params: {smalest: 1}}]", "1:36: unknown param 'smalest'; did you mean"),
        ("rules: [{id: vram-pressure, params: {low: 5C}}]", "1:43: low: '5C' is a temperature, where a size"),
        (RULE.removeprefix("rules:\n"), "1:3: a rule file starts with 'rules:'"),
        ("just words", "1:1: expected `key: value` lines"),
    ],
)
def test_mistakes_have_file_line_column_and_cause(load, text, complaint):
    with pytest.raises(BadInputError) as caught:
        load(text)
    assert str(caught.value).startswith("a.yaml:")
    assert complaint in str(caught.value)


def test_two_definitions_in_two_files_clash(load):
    with pytest.raises(BadInputError, match=r"b\.yaml:2:9: duplicate id 'mine'"):
        load(RULE, RULE)


def test_every_mistake_is_reported_at_once(load):
    with pytest.raises(BadInputError) as caught:
        load(RULE.replace("temperature", "temp").replace("Hot", "'{nope}'"))
    assert [problem.place.line for problem in caught.value.problems] == [4, 6]


def test_a_folder_gives_its_rule_files_only(tmp_path):
    (tmp_path / "mine.yml").write_text(RULE)
    for name in ("mine.test.yaml", ".#mine.yaml", "notes.txt"):
        (tmp_path / name).write_text("[not rules")
    assert "mine" in [rule.id for rule in load_rules([tmp_path])]
