"""`watchdogctl why`."""

import click

from llama_watchdog.cli.output import exit_status, json_option, print_json, since_option, state_reader
from llama_watchdog.cli.views.why import print_why
from llama_watchdog.model.export import request_json, to_json
from llama_watchdog.pipeline.why import explain_request, find_request, slowest_request
from llama_watchdog.userfiles.problems import BadInputError


@click.command("why")
@click.argument("id_", metavar="[ID]", type=click.IntRange(1, 2**62), required=False)
@click.option("--slowest", is_flag=True, help="The request that took longest.")
@since_option("1d")
@json_option
def command(id_: int | None, slowest: bool, since: float, as_json: bool) -> int:
    """Show where a request's time went, and why.

    Without ID, it is the last request. `watchdogctl history --requests` lists the ids. Exits with 1 if a warning
    applies to it.

    Example: watchdogctl why --slowest --since 2h
    """
    if id_ and slowest:
        raise click.UsageError("give an id or --slowest, not both")
    reader = state_reader()
    status = reader.status_if_running()
    daemons = status.report if status else None
    with reader.connection() as connection:
        request = slowest_request(connection, since, daemons) if slowest else find_request(connection, id_, daemons)
        if request is None and id_:
            raise BadInputError.at(f"request {id_}", "it is not stored; `watchdogctl history --requests` lists the ids")
        if request is None:
            raise BadInputError.at("the history", "it has no such request yet; send one while llama-watchdog runs")
        why = explain_request(connection, request, daemons)
    if as_json:
        beside = [each.id for each in why.beside]
        print_json(
            {
                "request": request_json(request),
                "account": to_json(why.account),
                "findings": to_json(why.findings),
                "beside": beside,
                "notes": why.notes,
            }
        )
    else:
        print_why(why)
    return exit_status(why.findings)
