"""`watchdogctl alerts`."""

import time

import click

from llama_watchdog.cli.output import check_one_format, csv_option, json_option, print_json, since_option, state_reader
from llama_watchdog.cli.views.csv import iso_time, print_csv
from llama_watchdog.cli.views.page import SEVERITY_STYLES, Page
from llama_watchdog.model.export import Json
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import moment, plural
from llama_watchdog.pipeline.wording import cost_words
from llama_watchdog.store.alerts import AlertRecord, load_alert_records
from llama_watchdog.store.charges import load_costs

_COLUMNS = ("rule", "severity", "subject", "state", "explained_by", "title")
_ENDINGS = {
    "resolved": "resolved after",
    "expired": "lost from sight after",
    "ended": "over after",
    "firing": "standing for",
}


@click.command("alerts")
@since_option("7d")
@csv_option
@json_option
def command(since: float, as_csv: bool, as_json: bool) -> None:
    """List past and standing alerts, oldest first.

    Example: watchdogctl alerts --since 30d
    """
    check_one_format(as_json, as_csv)
    reader = state_reader()
    with reader.connection() as connection:
        alerts = load_alert_records(connection, since)
        lost = load_costs(connection, (alert.id for alert in alerts))
    costs = [lost[alert.id] for alert in alerts]
    if as_json:
        print_json([_json(alert) | vars(cost) for alert, cost in zip(alerts, costs, strict=True)])
    elif as_csv:
        rows = ([iso_time(each.since), iso_time(each.ended), *map(_json(each).get, _COLUMNS)] for each in alerts)
        print_csv(("since", "ended", *_COLUMNS), rows)
    else:
        _print(alerts, costs, since, None if reader.status_if_running(patience=0) else reader.last_reading())


def _json(alert: AlertRecord) -> Json:
    fields = vars(alert.finding) | vars(alert)
    more = {"command": None, "client": alert.finding.client or None}
    return {key: fields[key] for key in (*_COLUMNS, "evidence", "fix", "since", "ended", "cure")} | more


def _print(alerts: list[AlertRecord], costs: list[Cost], since: float, unwatched_from: float | None) -> None:
    page = Page()
    page.line(f"{plural(len(alerts), 'alert') if alerts else 'No alerts'} since {moment(since)}", style="bold")
    for alert, cost in zip(alerts, costs, strict=True):
        finding = alert.finding
        lasted = format_value(round(max(0, (alert.ended or unwatched_from or time.time()) - alert.since)), SECONDS)
        if unwatched_from and not alert.ended:
            lasted += f" at the last reading, {moment(unwatched_from)}"
        cause = f", explained by {alert.explained_by}" if alert.explained_by else ""
        cause += f", cost {cost_words(cost)}" if cost.time_lost else ""
        page.paragraph((moment(alert.since), "bold"), "  ", (finding.title, SEVERITY_STYLES[finding.severity]))
        page.line(f"{finding.rule}, {finding.severity}, {_ENDINGS[alert.state]} {lasted}{cause}", indent=2, style="dim")
        for line in (*finding.evidence, *alert.cure):
            page.line(line, indent=2)
