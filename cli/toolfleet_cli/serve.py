"""`toolfleet serve`"""

from pathlib import Path

from toolfleet_api.config import Json
from toolfleet_cli.local import Local
from toolfleet_cli.terminal import show_json, show_table, tell


def serve(fleet: Local, token_file: str | None, as_json: bool) -> None:
    """Prints the endpoints, and again whenever they change."""

    shown: list[Json] = []

    def announce() -> None:
        nonlocal shown
        if shown != (shown := fleet.endpoints()):
            if as_json:
                show_json({"tokenFile": token_file, "endpoints": shown})
            else:
                show_table(["KIND", "NAME", "READY", "URL"], [list(map(str, row.values())) for row in shown])

    if not token_file:
        token_file = str(fleet.supervisor.directory / "token")
        Path(token_file).write_text(fleet.token)
    fleet.supervisor.echo = True
    tell(f"Callers need the bearer token in {token_file}. Edits are reloaded; end with Ctrl-C.")
    announce()
    fleet.follow(announce)
