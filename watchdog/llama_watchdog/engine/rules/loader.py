"""Finds and reads rule files: the shipped ones first, then the user's."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from llama_watchdog.engine.rules.builder import Entry, RuleBuilder, entry_giving
from llama_watchdog.engine.rules.format import RuleFile
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.wording import nearest, unknown_name
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.document import Document
from llama_watchdog.userfiles.problems import BadInputError, Problem
from llama_watchdog.userfiles.schema import validate


def is_test_file(path: Path) -> bool:
    return path.stem.lower().endswith(".test")


def yaml_files(paths: Iterable[Path]) -> list[Path]:
    """The files that the paths name, with those directly in a folder in alphabetical order, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            files = sorted(filter(_is_yaml, path.iterdir())) if path.is_dir() else [path]
            for file in files:
                found.setdefault(file.resolve(), file)
        except (OSError, RuntimeError) as error:
            raise BadInputError.at(path, f"cannot be read: {error}") from None
    return list(found.values())


def _is_yaml(path: Path) -> bool:
    # Editors leave lock and backup files whose names start with a dot.
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")


def load_rules(user_paths: Sequence[Path] = ()) -> list[Rule]:
    """Every rule, disabled ones included. Raises BadInputError with all the mistakes found."""
    shipped = shipped_folder("rules")
    problems: list[Problem] = []
    entries: dict[str, list[Entry]] = {}
    for path in yaml_files([shipped, *user_paths]):
        if not is_test_file(path):
            try:
                _add_entries(Document.read(path), entries, str(shipped), problems)
            except BadInputError as error:
                problems += error.problems
    if problems:
        # Going on would blame good rules for naming those that could not be read.
        raise BadInputError(*problems)

    rules = []
    for rule_entries in entries.values():
        try:
            _check_misspelt_override(rule_entries[0], entries)
            rules.append(RuleBuilder(rule_entries).build())
        except BadInputError as error:
            problems += error.problems
    problems += _explains_problems(entries)
    if problems:
        raise BadInputError(*problems)
    return rules


def _add_entries(document: Document, entries: dict[str, list[Entry]], shipped: str, problems: list[Problem]) -> None:
    if isinstance(document.data, list) or (isinstance(document.data, dict) and "id" in document.data):
        raise BadInputError.at(document.place(), "a rule file starts with 'rules:', and lists its rules under it")
    for index, spec in enumerate(validate(RuleFile, document).rules):
        entry = Entry(spec, document, index)
        for earlier in entries.setdefault(spec.id, []):
            # Two whole definitions in the user's files are a clash; anything less is an override.
            redefines = entry.gives("when") and earlier.gives("when") and not earlier.document.name.startswith(shipped)
            if earlier.document is document or redefines:
                message = f"duplicate id '{spec.id}', first used at {earlier.place('id')}"
                problems.append(Problem(entry.place("id"), message))
                break
        else:
            entries[spec.id].append(entry)


def _check_misspelt_override(first: Entry, ids: Iterable[str]) -> None:
    others = [other for other in ids if other != first.spec.id]
    if not any(first.gives(key) for key in ("when", "title", "fix")):
        match = nearest(first.spec.id, others)
        hint = f"did you mean '{match}'?" if match else "a new rule needs 'when', 'title' and 'fix'"
        raise BadInputError.at(first.place("id"), f"there is no rule '{first.spec.id}' to override; {hint}")


def _explains_problems(entries: dict[str, list[Entry]]) -> list[Problem]:
    givers = {rule_id: entry_giving(rule_entries, "explains") for rule_id, rule_entries in entries.items()}
    problems = [
        Problem(entry.place("explains", index), unknown_name("rule", symptom, entries))
        for entry in givers.values()
        for index, symptom in enumerate(entry.spec.explains)
        if symptom not in entries
    ]
    try:
        TopologicalSorter({rule_id: entry.spec.explains for rule_id, entry in givers.items()}).prepare()
    except CycleError as error:
        cycle = list(reversed(error.args[1]))
        # Blame an override or the last rule read, since the shipped rules have no cycle of their own.
        order = list(entries)
        culprit = max(cycle, key=lambda rule_id: (givers[rule_id] is not entries[rule_id][0], order.index(rule_id)))
        problems.append(Problem(givers[culprit].place("explains"), f"'explains' forms a cycle: {' -> '.join(cycle)}"))
    return problems


def heading_of(rule: Rule) -> str:
    """A shipped file's first line is its heading in the checklist. A user's file goes by its name."""
    path = Path(rule.places[0].file)
    is_shipped = path.parent == shipped_folder("rules")
    return path.read_text(encoding="utf-8").partition("\n")[0].strip("# .") if is_shipped else path.name
