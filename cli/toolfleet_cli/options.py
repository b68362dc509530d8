"""The options that every command takes, before or after its name as with kubectl, and the fleet that they choose."""

import functools
import re
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from toolfleet_cli.cluster import Cluster
    from toolfleet_cli.fleet import Fleet, Role
    from toolfleet_cli.local import Local

Function = Callable[..., Any]

_OPTIONS = [
    click.option("-n", "--namespace", metavar="NAME", help="The namespace. Default: the context's."),
    click.option("--context", metavar="NAME", help="The kubeconfig context."),
    click.option("--kubeconfig", metavar="FILE", type=click.Path(), help="The kubeconfig file."),
    click.option(
        *("-f", "--filename", "files"),
        metavar="FILE",
        type=click.Path(allow_dash=True),
        multiple=True,
        help="Run these manifests on this machine, with no sandbox. A directory or - will do. Repeatable.",
    ),
    click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON."),
    click.option(
        *("--service-account", "account"),
        metavar="[NS/]NAME",
        help="Call as this ServiceAccount, which spec.access must admit.",
    ),
]


@dataclass
class Options:
    namespace: str | None
    context: str | None
    kubeconfig: str | None
    files: tuple[str, ...]
    output: str | None
    account: str | None

    @property
    def json(self) -> bool:
        return self.output == "json"

    def fleet(self) -> "Fleet":
        return self.local() if self.files else self.cluster()

    def cluster(self) -> "Cluster":
        from toolfleet_cli.cluster import Cluster
        from toolfleet_cli.kubectl import Kubectl

        self.refuse_files()
        _refuse_qualified_names(click.get_current_context())
        cluster = Cluster(Kubectl(self.namespace, self.context, self.kubeconfig), self.account)
        _close_at_exit(cluster)
        return cluster

    def local(self, token: str | None = None, first_port: int | None = None) -> "Local":
        from toolfleet_cli.local import Local

        if not self.files:
            raise click.UsageError("Name the manifests to run, with -f FILE.")
        if self.account:
            raise click.UsageError("--service-account needs a cluster; leave out -f.")
        local = Local(self.files, self.namespace, token, first_port)
        _close_at_exit(local)
        return local

    def refuse_files(self) -> None:
        if self.files:
            raise click.UsageError("This command runs no manifests; leave out -f.")

    def reserve_input(self, use: str) -> None:
        if "-" in self.files:
            raise click.UsageError(f"Standard input carries {use}; give -f a file.")


def _close_at_exit(fleet: "Fleet") -> None:
    click.get_current_context().call_on_close(fleet.close)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def _refuse_qualified_names(context: click.Context) -> None:
    for param in context.command.params:
        given = context.params.get(param.name or "") if isinstance(param.type, Name) else None
        for name in [given] if isinstance(given, str) else given or ():
            if "/" in name:
                raise click.UsageError(f"Give the name alone, not {name}, and its namespace with -n.")


def _chosen(context: click.Context) -> Options:
    before = context.parent.params if context.parent else {}
    return Options(**{name: context.params.get(name) or before.get(name) for name in Options.__annotations__})  # type: ignore[arg-type]


def with_options(function: Function) -> Function:
    """The function gets them as its first argument."""

    @functools.wraps(function)
    def run(**given: Any) -> None:
        own = {name: value for name, value in given.items() if name not in Options.__annotations__}
        try:
            function(_chosen(click.get_current_context()), **own)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)

    return functools.reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), run)


class Name(click.ParamType[str]):
    """The name of a server or an Agent, which the shell can complete."""

    name = "name"

    def __init__(self, *roles: "Role") -> None:
        self._roles = roles

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        # It becomes an argument of kubectl, and part of a label selector. Only local mode has names with a namespace.
        if not re.fullmatch(r"[a-z0-9][-a-z0-9]*(/[a-z][-a-z0-9]*)?", value):
            self.fail(f"{value!r} is not a name: it takes lower-case letters, digits and dashes.", param, ctx)
        return value

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        from toolfleet_cli.source import Source

        options = _chosen(ctx)
        try:
            if options.files:
                found = Source([file for file in options.files if file != "-"]).load().resources
                names = [ref.name for role, ref in found if role in self._roles]
            else:
                with ctx:
                    names = [name for role in self._roles for name in options.cluster().names(role)]
        except click.ClickException:
            names = []
        return [CompletionItem(name) for name in names if name.startswith(incomplete)]
