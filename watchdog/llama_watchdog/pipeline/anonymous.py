"""Takes folders, addresses, and the names of users, hosts and cards out of what is to be shared."""

import contextlib
import getpass
import ipaddress
import re
import socket
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.observation import Launch, Observation
from llama_watchdog.model.points import Point
from llama_watchdog.model.report import FindingReport, GpuReport, Report, ServerReport
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, name_of, subject_of
from llama_watchdog.runtimes.llama_server.flags import MASK
from llama_watchdog.runtimes.registry import RUNTIMES

Item = TypeVar("Item", bound=Point)

_HOME = re.compile(r"(?:/home|/Users|/media|[A-Za-z]:\\Users)[/\\]([^/\\]+)")
_ROOT = r"(?<![\w:/.*])(?:~|[A-Za-z]:|\.{0,2})[/\\]"
_BEFORE_A_FILE = r"(?=[^/\\'\"]*\.(?:gguf|bin|log|txt|json|jinja|so|dll|sock|db)\b)"
# Before a file's name a folder may have spaces in it, or be relative. Elsewhere that cannot be told from prose.
_FOLDERS = re.compile(
    rf"{_ROOT}(?:[^/\\'\"]+[/\\])+{_BEFORE_A_FILE}|{_ROOT}(?:[^/\\\s]+[/\\])+|(?:[^/\\\s'\"]+[/\\])+(?=\S*\.gguf\b)"
)
_ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)|(?<=\[)[0-9a-fA-F]*:[0-9a-fA-F:.]+(?:%\w+)?(?=\])")
_FILE_NAME = re.compile(r"[^/\\]{1,120}\.[A-Za-z]\w{1,5}")
_FLAG = re.compile(r"--?[A-Za-z][\w-]*")
_PLAIN_WORD = re.compile(r"[\d.,+-]+|[\w,+-]{1,32}")  # numbers and choices, but no host's name
_NAMES_A_PLACE = re.compile(r"--.*(dir|path|prefix|origins?|rpc|url|host)")
_NAMES_A_MODEL = ("-hf", "-hfr", "--hf-repo", "-hfd", "-a", "--alias")
_PLACES_TENSORS = ("-ot", "--override-tensor")
_REMOTE_DEVICE = re.compile(r"(RPC\d*\[)[^\]]+(?=:\d+\])")  # as in RPC[HOST:PORT]
_UNREAD_LOG = re.compile(r"(?<=Its log is unread): .*")
# Words that say nothing of anybody, and that a report needs.
_COMMON = {"root", "user", "llama", "server", "main", "model", "models", "gpu", "cpu", "linux", "localhost"}
_COMMON |= {program for runtime in RUNTIMES.values() for program in runtime.programs}


class Anonymiser:
    def __init__(self, readings: Iterable[Values], commands: Iterable[Sequence[str]]) -> None:
        """Learns which names to hide from this machine, and from all that is to be shared."""
        texts = {value for values in readings for value in values.values() if isinstance(value, str)}
        texts.update(*commands)
        users = {Path.home().name, *(match[1] for text in texts for match in _HOME.finditer(text))}
        with contextlib.suppress(KeyError, OSError):
            users.add(getpass.getuser())
        hosts = {urlsplit(text).hostname or "" for text in texts if re.fullmatch(r"https?://[\w.:-]+(/.*)?", text)}
        hosts = {host for host in hosts if not _ADDRESS.fullmatch(host)}
        hosts |= {socket.gethostname(), socket.gethostname().partition(".")[0]}
        names = dict.fromkeys(hosts, "HOST") | dict.fromkeys(users, "USER")
        self._names = {
            name: names[name] for name in sorted(names, key=len, reverse=True) if name.lower() not in _COMMON
        }
        self._names.pop("", None)
        self._subjects: dict[Subject, Subject] = {HOST: HOST}
        self.text = cache(self._text)

    def observation(self, seen: Observation) -> Observation:
        """Only what is listed here is kept, so a field that is added later stays private until it is thought about."""
        subject = self._subject
        return Observation(
            values={subject(name): self._values(values, name) for name, values in seen.values.items()},
            points=[self._point(point) for point in seen.points],
            past=[replace(past, point=self._point(past.point)) for past in seen.past],
            blind_spots=[
                replace(
                    spot, subject=subject(spot.subject), problem=self._problem(spot.problem), fix=self.text(spot.fix)
                )
                for spot in seen.blind_spots
            ],
            launches={subject(name): self._launch(launch) for name, launch in seen.launches.items()},
            models={subject(name): shape for name, shape in seen.models.items()},
            gpu_use={
                subject(name): replace(
                    use,
                    processes={pid: replace(each, name=self.text(each.name)) for pid, each in use.processes.items()},
                )
                for name, use in seen.gpu_use.items()
            },
            process_use={pid: replace(use, name=self.text(use.name)) for pid, use in seen.process_use.items()},
            last_readings={
                subject(gpu): (at, self._values(last, gpu)) for gpu, (at, last) in seen.last_readings.items()
            },
            bandwidths=seen.bandwidths,
            time=seen.time,
            elapsed=seen.elapsed,
        )

    def report(self, report: Report) -> Report:
        return replace(
            report,
            answer=replace(report.answer, text=self.text(report.answer.text)),
            findings=[self._finding(finding) for finding in report.findings],
            servers=[self._server(server) for server in report.servers],
            gpus=[GpuReport("GPU", self._values(gpu.values, HOST), gpu.age) for gpu in report.gpus],
            host=self._values(report.host, HOST),
            blind_spots=[replace(spot, problem=self._problem(spot.problem)) for spot in report.blind_spots],
        )

    def _text(self, text: str) -> str:
        text = _ADDRESS.sub(_address, _FOLDERS.sub("", _REMOTE_DEVICE.sub(r"\1ADDRESS", text)))
        for name, stand_in in self._names.items():
            text = re.sub(rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])", stand_in, text)
        return text

    def _problem(self, text: str) -> str:
        """That of an unread log goes on to name the log, whose path may look like prose."""
        return self.text(_UNREAD_LOG.sub("", text))

    def _subject(self, subject: Subject) -> Subject:
        """Two subjects stay two, even if only an address told them apart."""
        if subject not in self._subjects:
            side = Side(subject.partition(":")[0])
            name = subject_of(side, "GPU" if side == Side.GPU else self.text(name_of(subject)))
            twins = sum(other.partition("#")[0] == name for other in self._subjects.values())
            self._subjects[subject] = f"{name}#{twins + 1}" if twins else name
        return self._subjects[subject]

    def _values(self, values: Values, subject: Subject) -> Values:
        return {
            name: self._signal(name, value, subject) if isinstance(value, str) and not SIGNALS[name].choices else value
            for name, value in values.items()
        }

    def _signal(self, name: str, text: str, subject: Subject) -> str:
        match name:
            case "server.name":
                return name_of(self._subject(subject))
            case "server.label" if text == name_of(subject):
                return name_of(self._subject(subject))
            case "server.gpus":
                return " ".join(name_of(self._subject(subject_of(Side.GPU, gpu))) for gpu in text.split())
            case "server.url":  # a path may be a socket's folder, or a proxy's secret
                return self.text("/".join(text.split("/")[:3])) if "://" in text else "a Unix socket"
            case "host.source_problem":
                return self._problem(text)
            case "server.log":
                return "a log"
            case "config.tensor_overrides":  # a pattern, whose backslashes are no folders
                return _REMOTE_DEVICE.sub(r"\1ADDRESS", text)
        return self.text(text)

    def _point(self, point: Item) -> Item:
        return replace(point, subject=self._subject(point.subject), values=self._values(point.values, point.subject))

    def _launch(self, launch: Launch) -> Launch:
        home = launch.home and replace(launch.home, name=self.text(launch.home.name))
        return replace(launch, argv=tuple(self._command(launch.argv)), home=home)

    def _command(self, argv: Sequence[str]) -> list[str]:
        """Flags, numbers, plain words and the names of files. Anything else could be a folder or a prompt."""
        program = [self.text(re.split(r"[/\\]", word)[-1]) for word in argv[:1]]
        if list(argv[1:3]) == ["run", "--"]:
            return [*program, *argv[1:3], *self._command(argv[3:])]
        return program + [self._argument(flag, word) for flag, word in pairwise(argv)]

    def _argument(self, flag: str, word: str) -> str:
        last = re.split(r"[/\\]", word)[-1]
        if _FLAG.fullmatch(word) or word == "localhost" or _ADDRESS.fullmatch(word):
            return _ADDRESS.sub(_address, word)
        if _NAMES_A_PLACE.fullmatch(flag) or "\n" in word:
            return MASK
        if flag in _PLACES_TENSORS:
            return _REMOTE_DEVICE.sub(r"\1ADDRESS", word)
        if _PLAIN_WORD.fullmatch(word) or (flag in _NAMES_A_MODEL and not re.match(_ROOT, word)):
            return self.text(word)
        return self.text(last) if _FILE_NAME.fullmatch(last) and (last != word or last.endswith(".gguf")) else MASK

    def _server(self, server: ServerReport) -> ServerReport:
        subject = subject_of(Side.SERVER, server.name)
        command = server.command and self._command(server.command)
        request = server.last_request and self._point(server.last_request)
        return ServerReport(name_of(self._subject(subject)), self._values(server.values, subject), command, request)

    def _finding(self, finding: FindingReport) -> FindingReport:
        """A subject is cut to its kind."""
        return replace(
            finding,
            subject=finding.subject.partition(":")[0],
            cause_subject=finding.cause_subject and finding.cause_subject.partition(":")[0],
            title=self.text(finding.title),
            evidence=list(map(self.text, finding.evidence)),
            fix=list(map(self.text, finding.fix)),
            where=finding.where and self.text(finding.where),
            command=finding.command and self._command(finding.command),
        )


def _address(match: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(match[0])
        return match[0] if address.is_loopback or address.is_unspecified else "ADDRESS"
    return match[0]
