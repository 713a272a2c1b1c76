"""Loads the settings: flags override environment variables, which override the file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import InitSettingsSource, PydanticBaseSettingsSource

from llama_watchdog.config import paths
from llama_watchdog.config.settings import ENV_PREFIX, Server, Settings, checked_api_key, checked_notify_url
from llama_watchdog.model.wording import nearest
from llama_watchdog.userfiles.encoding import read_text
from llama_watchdog.userfiles.problems import BadInputError, Place, Problem
from llama_watchdog.userfiles.schema import describe

if TYPE_CHECKING:
    from llama_watchdog.userfiles.document import Document

CONFIG_VARIABLE = f"{ENV_PREFIX}CONFIG"


@dataclass(frozen=True)
class Origins:
    """Tells where a key was given, so that a mistake in it can be pointed at."""

    document: "Document | None"
    flags: Mapping[str, object]

    def place(self, *path: str | int) -> Place:
        if outside := self._outside_file(path):
            return Place(outside)
        return self.document.place(path) if self.document else Place("configuration")

    def problem(self, error: ErrorDetails) -> Problem:
        path = error["loc"]
        if self.document and error["type"] == "unknown_key" and not self._outside_file(path):
            return Problem(self.document.key_place(path), describe(error))
        return Problem(self.place(*path), describe(error))

    def absolute(self, key: str, path: Path) -> Path:
        """A relative path in the file is relative to the file."""
        folder = Path(self.document.name).parent if self.document and not self._outside_file((key,)) else Path()
        return (folder / os.path.expanduser(path)).absolute()  # noqa: PTH111 - pathlib raises on unknown users

    def _outside_file(self, path: tuple[str | int, ...]) -> str | None:
        key = str(path[0]) if path else ""
        if key in self.flags:
            return "--" + key.replace("_", "-")
        variable = ENV_PREFIX + key.upper()
        return variable if key in Settings.model_fields and os.environ.get(variable) else None


@dataclass(frozen=True)
class Config:
    settings: Settings
    origins: Origins

    @property
    def file(self) -> str | None:
        return self.origins.document.name if self.origins.document else None

    @property
    def state_dir(self) -> Path:
        return self.settings.state_dir or paths.default_state_dir()


def load_config(file: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """Raises BadInputError."""
    _check_variables()
    origins = Origins(_read(file), {key: value for key, value in (flags or {}).items() if value is not None})
    data = origins.document.data if origins.document else None
    if not isinstance(data, dict | None):
        raise BadInputError.at(origins.place(), "expected `key: value` lines, such as `interval: 2s`")
    try:
        settings = _layered(data or {}, origins.flags)
    except ValidationError as failure:
        raise BadInputError(*map(origins.problem, failure.errors())) from None
    _check_servers_differ(settings.servers, origins)
    return Config(_with_absolute_paths(settings, origins), origins)


def read_api_keys(config: Config) -> list[Server]:
    """The configured servers, each with the key from its `api_key_file`. Raises BadInputError."""
    servers = []
    for index, server in enumerate(config.settings.servers):
        if server.api_key_file:
            try:
                key = checked_api_key(SecretStr(first_key(read_text(server.api_key_file))))
            except (BadInputError, ValueError) as error:
                place = config.origins.place("servers", index, "api_key_file")
                raise BadInputError.at(place, f"api_key_file: {error}") from None
            server = server.model_copy(update={"api_key": key})
        servers.append(server)
    return servers


def read_target_url(config: Config, index: int) -> str:
    """A target's URL, with its file read and its variables filled in. Only for sending. Raises BadInputError."""
    target = (config.settings.notify or [])[index]
    key = "url" if target.url else "url_file"
    try:
        if target.url:
            text = _filled_in(target.url.get_secret_value())
        else:
            text = first_key(read_text(config.origins.absolute("notify", Path(_filled_in(str(target.url_file))))))
        return checked_notify_url(SecretStr(text)).get_secret_value()
    except (BadInputError, ValueError) as error:
        raise BadInputError.at(config.origins.place("notify", index, key), f"{key}: {error}") from None


def _filled_in(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise ValueError(f"the variable {match[1]} is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def first_key(text: str) -> str:
    """The first key in a file as llama-server's --api-key-file takes it."""
    return next((line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")), "")


def _read(file: Path | None) -> "Document | None":
    if file is None and os.environ.get(CONFIG_VARIABLE):
        file = Path(os.environ[CONFIG_VARIABLE])
    file = file or next(filter(os.path.exists, paths.config_candidates()), None)
    if file is None:
        return None
    from llama_watchdog.userfiles.document import Document  # spares `status` the YAML library when there is no file

    return Document.read(file)


def _layered(data: dict[str, Any], flags: Mapping[str, Any]) -> Settings:
    class Layered(Settings):
        @classmethod
        def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
            return sources["init_settings"], sources["env_settings"], InitSettingsSource(cls, data)

    return Layered(**flags)


def _check_variables() -> None:
    """Other variables may share the prefix, so only a near miss counts as a mistake."""
    valid = [CONFIG_VARIABLE, *(ENV_PREFIX + key.upper() for key in Settings.model_fields)]
    keys = [variable.removeprefix(ENV_PREFIX) for variable in valid]
    for variable in os.environ.keys() - valid:
        match = variable.startswith(ENV_PREFIX) and nearest(variable.removeprefix(ENV_PREFIX), keys, cutoff=0.85)
        if match:
            raise BadInputError.at(variable, f"unknown variable; did you mean {ENV_PREFIX}{match}?")


def _check_servers_differ(servers: list[Server], origins: Origins) -> None:
    for key, values in (("url", [s.url for s in servers]), ("name", [s.label for s in servers])):
        for index, value in enumerate(values):
            if value in values[:index]:
                raise BadInputError.at(origins.place("servers", index, key), f"two servers have this {key}")


def _with_absolute_paths(settings: Settings, origins: Origins) -> Settings:
    def server_paths(server: Server) -> Server:
        changes: dict[str, object] = {}
        if server.api_key_file:
            changes["api_key_file"] = origins.absolute("servers", server.api_key_file)
        if server.log and not server.log.startswith(("journal:", "docker:")):
            changes["log"] = str(origins.absolute("servers", Path(server.log)))
        return server.model_copy(update=changes)

    return settings.model_copy(
        update={
            "state_dir": settings.state_dir and origins.absolute("state_dir", settings.state_dir),
            "sysfs_root": origins.absolute("sysfs_root", settings.sysfs_root),
            "rule_paths": [origins.absolute("rule_paths", path) for path in settings.rule_paths],
            "servers": [server_paths(server) for server in settings.servers],
        }
    )
