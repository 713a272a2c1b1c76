"""The configuration keys. The example file in etc/ is made from these descriptions."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from llama_watchdog.config.quiet_hours import checked_quiet_hours
from llama_watchdog.model.subjects import Severity
from llama_watchdog.model.units import BYTE_RATE, BYTES, MIB, parse_quantity, parse_value
from llama_watchdog.model.wording import nearest, printable
from llama_watchdog.userfiles.schema import Duration, Schema, SeverityName, as_list, one_of

ENV_PREFIX = "LLAMA_WATCHDOG_"
DESKTOP = "desktop"


def _many(value: Any) -> Any:
    """A list, or one item. An environment variable gives a list as JSON."""
    if isinstance(value, str) and value.startswith("["):
        try:
            value = json.loads(value)
        except ValueError:
            raise ValueError("a list in a variable is written as JSON") from None
    return as_list(value)


def _interval(seconds: float) -> float:
    if not 0.05 <= seconds <= 300:
        raise ValueError("the interval must lie between 50ms and 5m")
    return seconds


def _unless_off(value: Any) -> Any:
    return None if str(value).strip().lower() in ("never", "off", "no", "false", "none", "0") else value


def _reminder(seconds: float | None) -> float | None:
    if seconds is not None and seconds < 1:
        raise ValueError("give a duration such as 7d, or never")
    return seconds


def _digest(value: Any) -> Any:
    return _unless_off(value) and one_of("period", ("daily", "weekly", "off"))(value)


def _history_size(value: Any) -> float:
    size = float(parse_value(str(value), BYTES))
    if size < MIB:
        raise ValueError("the history needs at least 1MiB")
    return size


def _price(value: Any) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?|\.\d+", str(value).strip()):
        raise ValueError("give a number with a decimal point and no currency, such as 0.30")
    return float(value)


def _bandwidths(value: Any) -> Any:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            raise ValueError("give `NAME: 504GB/s` lines, or in a variable JSON") from None
    return {str(name): rate for name, rate in value.items()} if isinstance(value, dict) else value


def _bandwidth(value: Any) -> float:
    rate, unit = parse_quantity(str(value))
    if unit != BYTE_RATE or not 1e9 <= rate <= 1e14:
        raise ValueError("a bandwidth lies between 1GB/s and 100TB/s, and is written as in 504GB/s")
    return rate


def _web_address(url: str) -> SplitResult:
    """Checks and splits a URL. The errors never quote the URL, which may hold a password."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        raise ValueError("this is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not parts.netloc:
        match = nearest(parts.scheme, ("http", "https")) if "://" in url else None
        hint = f"did you mean '{match}://'?" if match else "write it as in http://127.0.0.1:8080"
        raise ValueError(f"a URL starts with http:// or https://; {hint}")
    try:
        if parts.port == 0:
            raise ValueError
    except ValueError:
        raise ValueError("the URL's port must be a number from 1 to 65535") from None
    if not re.fullmatch(r"[\w.:%-]+", parts.hostname or "") or re.search(r"\s", url.strip()):
        raise ValueError("the URL needs a host name, and no spaces")
    labels = (parts.hostname or "").removesuffix(".").split(".")
    is_numeric = all(label.isdecimal() for label in labels)
    if "" in labels or (is_numeric and (len(labels) != 4 or max(map(int, labels)) > 255)):
        raise ValueError("the URL's host is neither a name nor an address; a port follows a colon")
    return parts


def _server_url(url: str) -> str:
    parts = _web_address(url)
    if parts.username is not None:
        raise ValueError("the URL cannot hold a user or password; give the key as 'api_key'")
    if parts.query or "/upstream/" in parts.path + "/":
        raise ValueError("polling this URL would load a model; give the server's own address, with no model in it")
    # Chat clients are given the address with /v1, so that is what people have at hand.
    path = re.sub(r"/(v1(/.*)?|health|props|slots|metrics)$", "", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc}{path}"


def _heartbeat_url(url: SecretStr) -> SecretStr:
    _web_address(url.get_secret_value())
    return url


def checked_notify_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    if text.lower() in (DESKTOP, f"{DESKTOP}://"):
        return SecretStr(DESKTOP)
    if not re.match(r"[A-Za-z][A-Za-z0-9]*://|\$\{\w+\}", text):
        hint = "did you mean 'desktop'?" if nearest(text, [DESKTOP]) else "such as json://127.0.0.1:9000/hook"
        raise ValueError(f"a target is 'desktop' or an apprise URL; {hint}")
    return SecretStr(text)


def checked_api_key(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("an API key is one line of plain ASCII")
    return SecretStr(text)


def _name(name: str) -> str:
    if not name.strip() or printable(name) != name:
        raise ValueError("a name is one line of text")
    return name.strip()


def _path(value: Any) -> Any:
    if isinstance(value, str) and ("\0" in value or not value.strip()):
        raise ValueError("this is not a valid path")
    return value


def _log(text: str) -> str:
    kind, colon, name = text.partition(":")
    if kind in ("journal", "docker") and colon and not re.fullmatch(r" ?\w[\w.@:\\-]*", name):
        raise ValueError(f"'{kind}:' is followed by the name of a {'unit' if kind == 'journal' else 'container'}")
    if colon and kind not in ("journal", "docker") and (match := nearest(kind, ("journal", "docker"), cutoff=0.7)):
        raise ValueError(f"a log is a path, journal:UNIT or docker:NAME; did you mean '{match}:'?")
    return text


UserPath = Annotated[Path, BeforeValidator(_path)]


class Server(Schema):
    main_key = "url"
    name: Annotated[str, AfterValidator(_name)] | None = Field(
        None, description="What messages call it. The default is its host and port.", examples=["main"]
    )
    url: Annotated[str, AfterValidator(_server_url)] = Field(
        description="Where it listens.", examples=["http://127.0.0.1:8080"]
    )
    log: Annotated[str, BeforeValidator(_path), AfterValidator(_log)] | None = Field(
        None, description="Its log: a file, journal:UNIT or docker:NAME.", examples=["/var/log/llama-server.log"]
    )
    api_key: Annotated[SecretStr, AfterValidator(checked_api_key)] | None = Field(
        None, description="Its API key. That of a local process is found by itself.", examples=["my-key"]
    )
    api_key_file: UserPath | None = Field(
        None, description="A file whose first line is the key, in place of api_key.", examples=["llama.key"]
    )
    poll_slots: bool = Field(
        False,
        description="Read /slots and /metrics at every interval although the server's process cannot be seen. "
        "This keeps a server with --sleep-idle-seconds awake.",
        examples=[True],
    )

    @model_validator(mode="after")
    def _one_key(self) -> "Server":
        if self.api_key and self.api_key_file:
            raise ValueError("give either api_key or api_key_file, not both")
        return self

    @property
    def label(self) -> str:
        return self.name or self.url.partition("://")[2]


class Target(Schema):
    main_key = "url"
    url: Annotated[SecretStr, AfterValidator(checked_notify_url)] | None = Field(
        None,
        description="`desktop`, or any apprise URL. ${NAME} in it is taken from the environment.",
        examples=["json://127.0.0.1:9000/hook"],
    )
    url_file: UserPath | None = Field(
        None, description="A file whose first line is the URL, in place of url.", examples=["discord.url"]
    )
    min_severity: SeverityName = Field(
        Severity.WARNING, description="The least that it is sent: info, warning or critical.", examples=["critical"]
    )

    @model_validator(mode="after")
    def _one_url(self) -> "Target":
        if (self.url is None) == (self.url_file is None):
            raise ValueError("a target has either url or url_file")
        return self


class Settings(Schema, BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, enable_decoding=False)

    interval: Annotated[Duration, AfterValidator(_interval)] = Field(
        2.0,
        description="How often to sample while a server works. When all is idle, only the cheapest reads keep up.",
        examples=["2s"],
    )
    state_dir: UserPath | None = Field(
        None,
        description="Where the database lives. The default follows XDG and systemd's StateDirectory.",
        examples=["~/.local/state/llama-watchdog"],
    )
    discover: bool = Field(True, description="Find llama-server processes by itself.", examples=[True])
    servers: Annotated[list[Server], BeforeValidator(_many)] = Field(
        default_factory=list, description="Servers that should be running. One that stays unreachable is an alert."
    )
    rule_paths: Annotated[list[UserPath], BeforeValidator(_many)] = Field(
        default_factory=list,
        description="Your own rule files or folders, read after the shipped rules.",
        examples=[["rules"]],
    )
    notify: Annotated[list[Target], BeforeValidator(_many)] | None = Field(
        None, description="Where alerts go, beside the log. The default is the desktop, if there is one."
    )
    quiet_hours: Annotated[str, AfterValidator(checked_quiet_hours)] | None = Field(
        None, description="In local time. All but critical alerts wait until they are over.", examples=["22:00-07:00"]
    )
    remind_every: Annotated[Duration | None, BeforeValidator(_unless_off), AfterValidator(_reminder)] = Field(
        7 * 86400.0, description="How often a standing alert is sent again, or `never`.", examples=["7d"]
    )
    digest: Annotated[Literal["daily", "weekly"] | None, BeforeValidator(_digest)] = Field(
        None, description="A summary at 09:00: daily, or weekly on Mondays. The default is none.", examples=["weekly"]
    )
    price_per_kwh: Annotated[float, BeforeValidator(_price)] | None = Field(
        None, description="What a kWh costs, in any currency. The digest then prices the GPUs' energy.", examples=[0.3]
    )
    max_history_size: Annotated[float, BeforeValidator(_history_size)] = Field(
        256.0 * MIB, description="Above this, the oldest history is deleted early.", examples=["256MiB"]
    )
    heartbeat_url: Annotated[SecretStr, AfterValidator(_heartbeat_url)] | None = Field(
        None,
        description="Fetched once a minute while the daemon is well, for a dead man's switch.",
        examples=["https://monitor.example.com/ping/llama"],
    )
    bandwidths: Annotated[dict[str, Annotated[float, BeforeValidator(_bandwidth)]], BeforeValidator(_bandwidths)] = (
        Field(
            default_factory=dict,
            description="The peak memory bandwidth of cards by their names, and of the RAM as `cpu`.",
            examples=[{"RTX 4070": "480GB/s", "cpu": "90GB/s"}],
        )
    )
    sysfs_root: UserPath = Field(
        Path("/sys"), description="For containers that mount the host's /sys elsewhere.", examples=["/sys"]
    )
