"""`watchdogctl web`."""

from pathlib import Path

import click

from llama_watchdog.cli.output import current_config, state_reader


@click.command("web")
@click.option(
    "--listen",
    default="127.0.0.1:9757",
    show_default=True,
    metavar="HOST:PORT",
    help="Where to serve. Port 0 takes a free one. Any address but loopback needs a token.",
)
@click.option(
    "--token-file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Holds the token that visitors must give. The default is the variable LLAMA_WATCHDOG_WEB_TOKEN.",
)
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="Another name that it may be reached by.")
def command(listen: str, token_file: Path | None, names: tuple[str, ...]) -> None:
    """Serve a read-only dashboard, and /metrics for Prometheus.

    It shows what the daemon has stored, and polls no server.

    Example: watchdogctl web --listen 127.0.0.1:9757
    """
    # Listing the commands imports this file, and should not load a web server.
    from llama_watchdog.cli.rule_files import enabled_rules
    from llama_watchdog.web.access import Access, read_token
    from llama_watchdog.web.app import make_app
    from llama_watchdog.web.server import Address, serve

    token = read_token(token_file)
    address = Address.parse(listen)
    access = Access.at(address, token, names)
    app = make_app(state_reader(), enabled_rules(current_config()), access)
    with address.listen() as listener:
        click.echo(f"Serving on {address.url(listener)}")
        if token:
            click.echo("In a browser, sign in with any user name, and the token as the password.")
        serve(app, listener)
