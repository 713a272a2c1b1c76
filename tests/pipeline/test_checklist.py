import re

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.pipeline.checklist import by_heading

RULE = "rules: [{id: %s, when: server.busy, title: Busy, fix: Rest.}, {id: %s, severity: info}]"


def test_headings_go_from_the_start_to_the_watchdog_and_then_to_the_users_files(tmp_path):
    for folder, rule, overridden in [("a", "one", "slow-load"), ("b", "two", "swapping")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.yaml").write_text(RULE % (rule, overridden))
    rules = load_rules([tmp_path / "a", tmp_path / "b"])
    sections = by_heading(rules)

    assert list(sections) == [
        "The model starts slowly, or is not there",
        "The GPU is not doing the work",
        "The first token is late",
        "Generation is slow",
        "A long chat gets slower",
        "Memory has run out",
        "It slows after some minutes",
        "The watchdog itself",
        "The kinds of slowness that probe names",
        "What trace finds in one client's requests",
        "mine.yaml",
    ]
    assert [rule.id for rule in sections["mine.yaml"]] == ["one", "two"]
    assert sum(map(len, sections.values())) == len(rules)


def test_every_command_in_a_fix_is_marked_so_that_it_can_be_copied():
    programs = re.compile(r"\b(?:sudo|nvidia-smi|watchdogctl|systemctl|powerprofilesctl|taskset|sysctl|kill) [-a-z]")
    for rule in load_rules():
        for step in rule.spec.fix:
            assert not programs.search(re.sub("`[^`]*`", "", getattr(step, "text", step))), rule.id
