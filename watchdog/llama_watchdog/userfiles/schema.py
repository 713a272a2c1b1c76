"""Shared pieces of the pydantic schemas for user files, and pydantic's errors in plain words."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.units import parse_duration
from llama_watchdog.model.wording import unknown_name
from llama_watchdog.userfiles.problems import BadInputError, Problem

if TYPE_CHECKING:
    from llama_watchdog.userfiles.document import Document

Model = TypeVar("Model", bound=BaseModel)


def as_list(value: Any) -> Any:
    """One item may stand where a list is meant."""
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


def one_of(kind: str, choices: Iterable[str]) -> Callable[[Any], str]:
    names = list(choices)

    def choose(value: Any) -> str:
        word = str(value).strip()
        if word.lower() not in names:
            raise ValueError(unknown_name(kind, word, names))
        return word.lower()

    return choose


def _duration(value: Any) -> float:
    if isinstance(value, list | dict):
        raise ValueError("expected a duration, such as 30s or 2m")
    return parse_duration(str(value))


def _harmless(key: str) -> str:
    """A URL with a stray colon, or `api_key:SECRET` without its space, ends up as a key."""
    name, *rest = re.split(r"[:=]", str(key), maxsplit=1)
    return name + (":..." if rest else "")


OneOrMore = BeforeValidator(as_list)
Duration = Annotated[float, BeforeValidator(_duration)]
SeverityName = Annotated[Severity, BeforeValidator(one_of("severity", Severity))]


class Schema(BaseModel):
    """A mapping in which an unknown key is an error and an empty key is as if left out."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    main_key: ClassVar[str | None] = None  # a plain string may stand for a mapping with only this key

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if isinstance(data, str) and cls.main_key:
            data = {cls.main_key: data}
        if not isinstance(data, dict):
            return data
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        unknown = [
            InitErrorDetails(
                type=PydanticCustomError("unknown_key", "{text}", {"text": unknown_name("key", _harmless(key), keys)}),
                loc=(key,),
                input=None,
            )
            for key in data
            if key not in keys
        ]
        if unknown:
            raise ValidationError.from_exception_data(cls.__name__, unknown[: BadInputError.MOST_SHOWN])
        return {key: value for key, value in data.items() if value is not None}


_EXPECTED = {
    "bool": "true or false",
    "dict": "`key: value` lines",
    "int": "a whole number",
    "list": "a list",
    "model": "`key: value` lines",
    "path": "a path",
    "string": "text",
}


def describe(error: ErrorDetails) -> str:
    """The cause of one error. It never quotes the value, which may be a secret."""
    key = next((step for step in reversed(error["loc"]) if isinstance(step, str)), None)
    if error["type"] == "unknown_key":
        return error["msg"]
    if error["type"] == "missing":
        return f"the key '{key}' is missing"
    cause = error["msg"].removeprefix("Value error, ")
    if expected := _EXPECTED.get(error["type"].partition("_")[0]):
        cause = f"expected {expected}"
        if expected == "text" and isinstance(error["input"], dict):
            cause += "; put it in quotes if it starts with '{' or contains ': '"
    return f"{key}: {cause}" if key else cause


def problem_in(document: "Document", error: ErrorDetails, under: tuple[str | int, ...] = ()) -> Problem:
    path = under + error["loc"]
    # An unknown key has no input, and an empty value has no place of its own.
    place = document.key_place(path) if error["input"] is None else document.place(path)
    return Problem(place, describe(error))


def validate(model: type[Model], document: "Document") -> Model:
    try:
        return model.model_validate({} if document.data is None else document.data)
    except ValidationError as failure:
        raise BadInputError(*(problem_in(document, error) for error in failure.errors())) from None
