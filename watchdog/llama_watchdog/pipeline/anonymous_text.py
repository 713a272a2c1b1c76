"""Takes folders, addresses, and the names of users, hosts and programs out of a text that is to be shared."""

import contextlib
import ipaddress
import re
from collections.abc import Collection, Iterable

from llama_watchdog.runtimes.registry import RUNTIMES

ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)|(?<=\[)[0-9a-fA-F]*:[0-9a-fA-F:.]+(?:%\w+)?(?=\])")
_REMOTE_DEVICE = re.compile(r"(RPC\d*\[)[^\]]+(?=:\d+\])")  # as in RPC[HOST:PORT]
_GPU_ID = re.compile(r"\b(GPU|MIG)-[0-9a-f]{8}[0-9a-f-]*")

# Any other slash is taken to follow a folder.
_NO_FOLDER = re.compile(
    r"\b(?:tok|tokens|[kKMGT]i?B)/s\b| / |(?<![\w/\\.])/(?:sys|proc/sys|dev/dri)\b[\w/*:.-]*"
    r"|(?<![\w/\\])(?:\d+/\d+|I/O|K/V|(?:b?f\d\d|i?q\d_\w+)/(?:b?f\d\d|i?q\d_\w+))(?![\w/\\])"
    r"|(?<![\w/\\.])/(?:health|metrics|models|props|slots|running)(?![\w/\\-])|\bhttps?://"
    rf"|(?<![\w/\\])(?:{'|'.join(map(re.escape, RUNTIMES))})/"
)
_KEPT_SLASH = "\0"
_URL_PATH = re.compile(r"(://[^/\s]+|:\d{2,5})/[^\s'\"]*[^\s'\".,;:)]")
_ROOT = r"(?<![\w:/\\.*\0])(?:~|[A-Za-z]:|\.{0,2})[/\\]"
_QUOTED_FOLDERS = re.compile(rf"(?<=(?<!\w)')(?!{_ROOT})[^']*[/\\](?=[^']*')")
# A path may have spaces, so it may begin or end wherever one of these stands.
_PROSE = r"[:,;] |[(`=]|(?<= )(?:from|to|and|in|of|is|at) "
_ROOTED_FOLDERS = rf"{_ROOT}(?:[^/\\'\"]*[/\\])*+"
_FOLDERS_OF_A_FILE = re.compile(rf"{_ROOTED_FOLDERS}(?=[^/\\'\":,;]*\.[A-Za-z]\w{{1,11}}\b)")
_OTHER_PATH = re.compile(rf"{_ROOTED_FOLDERS}[^'\"]*?(?= ?(?:{_PROSE})|['\"]|\.?$)")  # which may end in a folder

_PROGRAM_LIST = re.compile(r"(The (?:busiest|largest)\b[a-z ]* are )(.*)", re.DOTALL)
_PROGRAM = re.compile(r"(.+?)( \([\d.,]+ ?(?:[kKMGT]?i?B|%)[^()]*\)(?:, |\.?$))", re.DOTALL)
_SERVERS = {program for runtime in RUNTIMES.values() for program in runtime.programs}
_WELL_KNOWN = re.compile(
    r"(?i)(?:llama[-_]server|llama-cli|watchdogctl|llama-watchdog|python[\d.]*|node|java|dockerd|containerd"
    r"|(?:google )?chrome|chromium|firefox(?:-bin|-esr)?|isolated web co|msedge|safari|brave|code|electron|slack"
    r"|discord|xorg|xwayland|gnome-shell|kwin_\w+|plasmashell|dwm|explorer|windowserver|kernel_task|vmmem\w*|msmpeng"
    r"|aider|opencode|claude|codex|goose|cline|crush|qwen|gemini|open[-_]webui|litellm|curl|nginx|caddy"
    r"|steam\w*|blender|obs|ffmpeg|cc1|cc1plus|clang|rustc|ld|postgres|mysqld|kswapd\d|process \d+)(?:\.exe)?"
)
# Words that say nothing of anybody, and that a report needs.
_COMMON = {"", "root", "user", "llama", "server", "main", "model", "models", "gpu", "cpu", "linux", "localhost"}


def last_part(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def program(name: str) -> str:
    name = last_part(name)
    return name if name in _SERVERS or _WELL_KNOWN.fullmatch(name) else "a program"


def programs(listing: str) -> str:
    """As in `chrome (2 GiB), cc1 (90% of a core)`."""
    return "".join(program(name) + figures for name, figures in _PROGRAM.findall(listing)) or "other programs"


def without_addresses(text: str) -> str:
    return _GPU_ID.sub(r"\1-ID", ADDRESS.sub(_address, _REMOTE_DEVICE.sub(r"\1ADDRESS", text)))


class TextCleaner:
    def __init__(
        self, users: Collection[str], hosts: Collection[str], paths: Iterable[str], urls: Iterable[str], cards: set[str]
    ) -> None:
        """What is known to be private is taken out exactly, also where it looks like prose. Cards' names stay whole."""
        names = dict.fromkeys(hosts, "HOST") | dict.fromkeys(users, "USER")
        self._names = _longest_first({name: names[name] for name in names if name.lower() not in _COMMON | _SERVERS})
        places = (url.partition("://")[2] for url in urls)
        short = {path: last_part(path) for path in paths} | {place: place.partition("/")[0] for place in places}
        short |= {card: card.replace("/", _KEPT_SLASH) for card in cards}
        self._places = _longest_first({place: each for place, each in short.items() if each and place != each})

    def clean(self, text: str) -> str:
        for place, short in self._places:
            text = text.replace(place, short)
        text = _PROGRAM_LIST.sub(lambda match: match[1] + programs(match[2]), text)
        return self.without_names(_without_folders(text))

    def without_names(self, text: str) -> str:
        text = without_addresses(text)
        for name, stand_in in self._names:
            text = re.sub(rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])", stand_in, text)
        return text


def _longest_first(stand_ins: dict[str, str]) -> list[tuple[str, str]]:
    return sorted(stand_ins.items(), key=lambda item: -len(item[0]))


def _without_folders(text: str) -> str:
    text = _NO_FOLDER.sub(lambda match: match[0].replace("/", _KEPT_SLASH), _URL_PATH.sub(r"\1", text))
    text = _OTHER_PATH.sub("PATH", _FOLDERS_OF_A_FILE.sub("", _QUOTED_FOLDERS.sub("", text)))
    return "".join(re.split(r"[/\\]", part)[-1] for part in re.split(f"({_PROSE})", text)).replace(_KEPT_SLASH, "/")


def _address(match: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(match[0])
        return match[0] if address.is_loopback or address.is_unspecified else "ADDRESS"
    return match[0]
