"""What of an observation or a report may be shared."""

import contextlib
import getpass
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.clients import THIS_MACHINE
from llama_watchdog.model.evidence import Evidence
from llama_watchdog.model.labels import short_card_name
from llama_watchdog.model.observation import Launch, Observation
from llama_watchdog.model.points import Point, Request
from llama_watchdog.model.report import FindingReport, GpuReport, Report, ServerReport
from llama_watchdog.model.subjects import HOST, Side, Subject, Values, name_of, subject_of
from llama_watchdog.pipeline.anonymous_text import ADDRESS, TextCleaner, last_part, program, programs
from llama_watchdog.runtimes.llama_server.flag_classes import Option, Privacy, split_options
from llama_watchdog.runtimes.llama_server.flags import MASK
from llama_watchdog.runtimes.llama_server.invocation import server_position
from llama_watchdog.runtimes.llama_server.masking import masked

Item = TypeVar("Item", bound=Point)

_HOME = re.compile(r"(?:/home|/Users|/media|[A-Za-z]:\\Users)[/\\]([^/\\]+)")
_URL = re.compile(r"https?://[\w.:\[\]-]+(/.*)?")
_UNREAD_LOG = re.compile(r"(?<=Its log is unread): .*")
_MAY_BE_PATHS = ("model.name", "config.draft_model")  # a file that does not end in .gguf goes by its whole path
_NAME_CARDS = (
    "gpu.name",
    "gpu.label",
    "request.gpu_label",
    "server.devices",
    "server.spare_devices",
)  # as in RX 7900 XT/7900 XTX


class Anonymiser:
    def __init__(self, readings: Iterable[Values], commands: Iterable[Sequence[str]]) -> None:
        """Learns what to hide from this machine, and from all that is to be shared."""
        signals = {(name, value) for values in readings for name, value in values.items() if isinstance(value, str)}
        lines = set(map(tuple, commands))
        texts = {value for _, value in signals}.union(*lines)
        users = {Path.home().name, *(match[1] for text in texts for match in _HOME.finditer(text))}
        with contextlib.suppress(KeyError, OSError):
            users.add(getpass.getuser())
        urls = set(filter(_URL.fullmatch, texts))
        hosts = {socket.gethostname(), socket.gethostname().partition(".")[0], *_host_names(urls)}
        paths = {value for name, value in signals if name in _MAY_BE_PATHS}.union(*map(_model_paths, lines))
        cards = {each for name, value in signals if name in _NAME_CARDS for each in (value, short_card_name(value))}
        self._cleaner = TextCleaner(users, hosts, paths - urls, urls, cards)
        self._subjects: dict[Subject, Subject] = {HOST: HOST}
        self._clients: dict[str, str] = {}
        self.text = cache(self._cleaner.clean)

    def model(self, name: str) -> str:
        return self._cleaner.without_names(last_part(name))

    def client(self, name: str) -> str:
        """Two clients stay two."""
        if name in THIS_MACHINE or program(name) == name:
            return name
        return self._clients.setdefault(name, f"client-{len(self._clients) + 1}")

    def observation(self, seen: Observation) -> Observation:
        """Only what is listed here is kept, so a field that is added later stays private until it is thought about."""
        subject = self._subject
        return Observation(
            values={subject(name): self._values(values, name) for name, values in seen.values.items()},
            points=[self._point(point) for point in seen.points],
            past=[replace(past, point=self._point(past.point)) for past in seen.past],
            evidence=[self._evidence(each) for each in seen.evidence],
            baselines=[self._point(each) for each in seen.baselines],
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
                    processes={pid: replace(each, name=program(each.name)) for pid, each in use.processes.items()},
                )
                for name, use in seen.gpu_use.items()
            },
            process_use={pid: replace(use, name=program(use.name)) for pid, use in seen.process_use.items()},
            last_readings={
                subject(gpu): (at, self._values(last, gpu)) for gpu, (at, last) in seen.last_readings.items()
            },
            bandwidths=seen.bandwidths,
            time=seen.time,
            elapsed=seen.elapsed,
            clock=seen.clock,
            is_last=seen.is_last,
        )

    def report(self, report: Report) -> Report:
        answer = self._without_clients(report.answer.text, report.findings)
        return replace(
            report,
            answer=replace(report.answer, text=answer),
            findings=[self._finding(finding) for finding in report.findings],
            servers=[self._server(server) for server in report.servers],
            gpus=[GpuReport("GPU", self._values(gpu.values, HOST), gpu.age) for gpu in report.gpus],
            host=self._values(report.host, HOST),
            blind_spots=[replace(spot, problem=self._problem(spot.problem)) for spot in report.blind_spots],
        )

    def _without_clients(self, text: str, findings: Iterable[FindingReport]) -> str:
        for name in filter(None, (each.client for each in findings)):
            text = re.sub(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|[.:]\w)", self.client(name), text)
        return self.text(text)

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
            case "server.label" | "request.server_label" if text == name_of(subject):
                return name_of(self._subject(subject))
            case "server.gpus":
                return " ".join(name_of(self._subject(subject_of(Side.GPU, gpu))) for gpu in text.split())
            case "server.url":  # a path may be a socket's folder, or a proxy's secret
                return self.text("/".join(text.split("/")[:3])) if "://" in text else "a Unix socket"
            case "host.source_problem":
                return self._problem(text)
            case "request.client":
                return self.client(text)
            case "server.log":
                return "a log"
            case "config.tensor_overrides":  # a pattern, whose backslashes are no folders
                return self._cleaner.without_names(text)
            case "host.top_cpu" | "host.top_memory" | "gpu.other_programs":
                return programs(text)
        return self.model(text) if name in _MAY_BE_PATHS else self.text(text)

    def _evidence(self, evidence: Evidence) -> Evidence:
        """All else in it is sizes, counts and times."""
        subject, front = evidence.subject, evidence.front
        records = [replace(each, values=self._values(each.values, subject)) for each in evidence.records]
        exchanges = [replace(each, client=each.client and self.client(each.client)) for each in evidence.exchanges]
        evidence = replace(evidence, records=records, exchanges=exchanges)
        return replace(evidence, subject=self._subject(subject), front=front and self._subject(front))

    def _point(self, point: Item) -> Item:
        point = replace(point, subject=self._subject(point.subject), values=self._values(point.values, point.subject))
        if isinstance(point, Request):
            return replace(point, model=point.model and self.model(point.model), variant=None)
        return point

    def _launch(self, launch: Launch) -> Launch:
        home = launch.home and replace(launch.home, name=self.text(launch.home.name))
        return replace(launch, argv=tuple(self._command(launch.argv)), home=home)

    def _command(self, argv: Sequence[str]) -> list[str]:
        argv = masked(argv)
        count = (server_position(argv) or 0) + 1
        options = (word for option in split_options(argv[count:]) for word in self._option(option))
        return [*map(self.model, argv[:count]), *options]

    def _option(self, option: Option) -> tuple[str, ...]:
        flag, equals, value = option.flag.partition("=")
        flag += f"={self._value(value, option)}" if equals else ""
        return Option(flag, tuple(self._value(each, option) for each in option.values)).words

    def _value(self, value: str, option: Option) -> str:
        """Secrets and prompts are masked already."""
        privacy = option.flag_class.privacy
        if privacy is Privacy.PLACE and not (value == "localhost" or ADDRESS.fullmatch(value)):
            return MASK
        return self.model(value) if privacy is Privacy.MODEL else self._cleaner.without_names(value)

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
            title=self._without_clients(finding.title, [finding]),
            evidence=[self._without_clients(line, [finding]) for line in finding.evidence],
            fix=[self._without_clients(step, [finding]) for step in finding.fix],
            client=finding.client and self.client(finding.client),
            where=finding.where and self.text(finding.where),
            command=finding.command and self._command(finding.command),
        )


def _host_names(urls: Iterable[str]) -> Iterator[str]:
    for url in urls:
        with contextlib.suppress(ValueError):
            name = urlsplit(url).hostname or ""
            yield from [] if ADDRESS.fullmatch(name) or ":" in name else [name]


def _model_paths(argv: Sequence[str]) -> Iterator[str]:
    for option in split_options(argv[1:]):
        yield from option.values if option.flag_class.privacy is Privacy.MODEL else ()
