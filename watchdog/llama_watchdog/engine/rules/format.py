"""The keys of a rule file."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from llama_watchdog.derive.losses import KINDS
from llama_watchdog.model.subjects import Severity, Side
from llama_watchdog.userfiles.schema import Duration, OneOrMore, Schema, SeverityName, one_of

MOVABLE = ("context", "gpu_layers", "batch", "slots", "threads", "power_limit")


def _rule_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", text):
        raise ValueError("an id has at most 80 letters, digits, dots and dashes, as in gpu-too-hot")
    return text


def _param_value(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("a param is a quantity, true or false, text, or a list of those")
    return value


_Movables = Annotated[list[Annotated[str, BeforeValidator(one_of("setting", MOVABLE))]], OneOrMore]


class LineSpec(Schema):
    main_key = "text"
    text: str
    if_: str | None = Field(None, alias="if")
    unless: str | None = None


class FixSpec(LineSpec):
    set: dict[str, str] = Field(default_factory=dict)
    set_from: Literal["request.undo", "server.trial_settings"] | None = None
    raises: _Movables = Field(default_factory=list)
    lowers: _Movables = Field(default_factory=list)


class RuleSpec(Schema):
    """A rule as written. All but `id` may be absent, since an override gives only what it changes."""

    id: Annotated[str, AfterValidator(_rule_id)]
    enabled: bool = True
    description: str = ""
    about: Annotated[Side, BeforeValidator(one_of("subject", Side))] | None = None
    severity: SeverityName = Severity.WARNING
    params: dict[str, Annotated[str | list[str], BeforeValidator(_param_value)]] = Field(default_factory=dict)
    let: dict[str, str] = Field(default_factory=dict)
    while_: str | None = Field(None, alias="while")
    when: str = ""
    for_: Duration = Field(0.0, alias="for")
    clear: str | None = None
    clear_for: Duration = 0.0
    expire_after: Duration = 3600.0
    hint_if: str | None = None
    refuted_if: str | None = None
    explains: Annotated[list[str], OneOrMore] = Field(default_factory=list)
    slows: Annotated[list[Annotated[str, BeforeValidator(one_of("phase", ("prefill", "decode")))]], OneOrMore] = Field(
        default_factory=list
    )
    costs: Annotated[list[Annotated[str, BeforeValidator(one_of("kind of loss", KINDS))]], OneOrMore] = Field(
        default_factory=list
    )
    cost: str | None = None
    catch_all: bool = False
    per_client: bool = False
    taints_baseline: bool = False
    spoils_a_trial: Literal["machine", "settings"] | None = None
    needs_gpu: bool = False
    title: str = ""
    evidence: Annotated[list[LineSpec], OneOrMore] = Field(default_factory=list)
    fix: Annotated[list[FixSpec], OneOrMore] = Field(default_factory=list)


class RuleFile(Schema):
    rules: Annotated[list[RuleSpec], OneOrMore] = Field(default_factory=list)
