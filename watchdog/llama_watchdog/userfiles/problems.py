"""Mistakes in what a user wrote, each with its place."""

from dataclasses import dataclass
from pathlib import Path

from llama_watchdog.model.wording import printable


@dataclass(frozen=True)
class Place:
    file: str  # or the name of a variable or flag
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str

    def __str__(self) -> str:
        return printable(f"{self.place}: {self.message}")


class BadInputError(Exception):
    """Shown to the user as it is, never as a traceback."""

    MOST_SHOWN = 20

    def __init__(self, *problems: Problem) -> None:
        self.problems = list(dict.fromkeys(problems))
        lines = [str(problem) for problem in self.problems[: self.MOST_SHOWN]]
        if len(self.problems) > self.MOST_SHOWN:
            lines.append(f"and {len(self.problems) - self.MOST_SHOWN} more")
        super().__init__("\n".join(lines))

    @classmethod
    def at(cls, place: Place | Path | str, message: str) -> "BadInputError":
        return cls(Problem(place if isinstance(place, Place) else Place(str(place)), message))
