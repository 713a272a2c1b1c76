"""The recordings that are tests. Each has a YAML file of its name, which says what it must show."""

from tests.support.needs import ROOT

FOLDER = ROOT / "tests" / "recordings"
RECORDINGS = [ROOT / "etc" / "example.rec", *sorted(FOLDER.glob("*.rec"))]
