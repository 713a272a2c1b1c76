import re

import pytest

from llama_watchdog.config.load import load_config
from llama_watchdog.config.settings import Server, Settings, Target
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.testing.format import read_timelines
from llama_watchdog.engine.testing.timeline import play
from llama_watchdog.userfiles.document import Document
from tests.support.generated import FILES
from tests.support.needs import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", FILES)
def test_generated_files_are_current(name):
    assert (ROOT / name).read_text() == FILES[name](), "run `make generate`"


def test_the_example_configuration_has_every_key_and_loads(tmp_path):
    example = ROOT / "etc" / "config.example.yaml"
    assert load_config(example).settings.model_dump() == load_config().settings.model_dump()

    text = re.sub(r"(?m)^# ", "", example.read_text())
    data = Document("example", text).data
    for keys, model in [(data, Settings), (data["servers"][0], Server), (data["notify"][0], Target)]:
        assert list(keys) == list(model.model_fields)
    (tmp_path / "c.yaml").write_text(re.sub(r".*(api_key|url_file):.*", "", text))  # each excludes another key
    assert load_config(tmp_path / "c.yaml").settings.servers[0].poll_slots


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_load(page, tmp_path):
    text, path = page.read_text(), tmp_path / "example.yaml"
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = page.parent / link if link else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
    rules = []
    for example in re.findall(r"(?s)```yaml\n(.*?)```", text):
        path.write_text(example)
        if example.startswith("rules:"):
            rules += [rule for rule in load_rules([path]) if rule.id not in [known.id for known in rules]]
        elif example.startswith("tests:"):
            timelines = read_timelines(Document.read(path), [rule.id for rule in rules])
            assert {play(timeline, rules) for timeline in timelines} == {None}
        else:
            assert load_config(path).settings.model_fields_set
