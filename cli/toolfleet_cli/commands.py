"""The commands and their help. Each imports what it needs when it runs, so that the others start quickly."""

from typing import Any

import click

from toolfleet_cli.options import Name, Options, with_options

SERVER, AGENT = Name("server"), Name("agent")
FILE = click.Path(allow_dash=True)
token_file = click.option("--token-file", type=FILE, metavar="FILE", help="A file with the bearer token to require.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 80})
@click.version_option(package_name="toolfleet", message="toolfleet %(version)s")
@with_options
def cli(_: Options) -> None:
    """Use a fleet of MCP servers and agents, in a cluster or, with -f, on this machine."""


@cli.command()
@click.argument("server", type=SERVER, required=False)
@with_options
def tools(options: Options, server: str | None) -> None:
    """List tools.

    On a cluster it reads the registry, and wakes no server. With -f it starts the servers, and exits with 1 if one
    fails. A tool with a change that waits for approval is marked as held.
    """
    from toolfleet_cli.tools import list_tools

    list_tools(options.fleet(), server, options.json)


@cli.command()
@click.argument("query")
@click.option("--limit", type=click.IntRange(min=1), default=10, show_default=True, help="How many tools to show.")
@with_options
def search(options: Options, query: str, limit: int) -> None:
    """Rank tools for a task, as an Agent would.

    It lists the nearest ones, however far they are; -o json has their scores.
    """
    from toolfleet_cli.tools import search

    search(options.fleet(), query, limit, options.json)


@cli.command()
@click.argument("server", type=SERVER)
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@with_options
def call(options: Options, server: str, tool: str, arguments: str) -> None:
    """Call a tool.

    JSON is an object with the arguments, or - to read one from standard input. A tool's error exits with 1.

    \b
      toolfleet call time get_current_time '{"timezone": "UTC"}'
    """
    from toolfleet_cli.call import call, parse_arguments

    if arguments == "-":
        options.reserve_input("the arguments")
    parsed = parse_arguments(arguments)
    call(options.fleet(), server, tool, parsed, options.json)


@cli.command()
@click.argument("agent", type=AGENT)
@click.argument("question", required=False)
@click.option("--conversation", metavar="ID", help="Start or go on with this stored conversation.")
@with_options
def ask(options: Options, agent: str, question: str | None, conversation: str | None) -> None:
    """Ask an Agent, or chat with it.

    Steps go to standard error and the answer to standard output. With no QUESTION, each line of input is one.
    A call that needs approval is shown in full, and runs only if you answer y.

    A run that ends without an answer exits with 1, and one that still waits for approval with 3.
    """
    from toolfleet_cli.ask import Conversation

    if question is None:
        options.reserve_input("the questions")
    talk = Conversation(options.fleet(), agent, conversation, options.json)
    if question is None:
        talk.chat()
    else:
        talk.ask(question)


@cli.command()
@click.argument("name", type=Name("server", "agent"), required=False)
@with_options
def status(options: Options, name: str | None) -> None:
    """Show who uses what, and what is unwell.

    For each server or Agent that is unwell, it gives the cause, the last log lines and the fix. It exits with 0
    whatever it finds; in a script, use -o json or kubectl wait.
    """
    from toolfleet_cli.status import status

    status(options.fleet(), name, options.json)


@cli.command()
@click.option(
    "--port", type=click.IntRange(1, 65000), help="The first port; each resource takes the next. Default: any."
)
@token_file
@with_options
def serve(options: Options, port: int | None, token_file: str | None) -> None:
    """Keep the manifests of -f running, and reload on edit.

    Each server and Agent gets a port on loopback. Without --token-file, a token is made for this run.
    """
    from toolfleet_cli.files import read_token
    from toolfleet_cli.serve import serve

    serve(options.local(token_file and read_token(token_file), port), token_file, options.json)


@cli.command("import")
@click.argument("file", type=FILE)
@click.option("--with-secrets", is_flag=True, help="Print Secrets too, with the credentials in plain text.")
@with_options
def import_(options: Options, file: str, with_secrets: bool) -> None:
    """Print manifests for an MCP config or a server.json.

    It reads the configs of Claude Desktop, Claude Code, Cursor and VS Code, and runs nothing. What does not carry
    over is named for each server. If no server does, it exits with 1.
    """
    from toolfleet_cli.importing.report import import_file

    options.refuse_files()
    import_file(file, options.namespace, with_secrets, options.json)


@cli.command()
@click.argument("servers", metavar="[SERVER]...", type=SERVER, nargs=-1)
@click.option("--search", is_flag=True, help="Offer two tools, search_tools and call_tool, in place of all the others.")
@with_options
def connect(options: Options, servers: tuple[str, ...], search: bool) -> None:
    """Be one stdio MCP server for the fleet, for an editor.

    Tools are named SERVER__TOOL. The list follows the fleet.
    """
    from toolfleet_cli.connect import Bridge

    options.reserve_input("MCP")
    Bridge(options.fleet(), servers, search).serve()


@cli.command()
@click.argument("old", metavar="OLD.json", type=FILE)
@click.argument("new", metavar="NEW.json", type=FILE)
@click.option("--pin-descriptions", is_flag=True, help="Count any rewording, and any new tool, too.")
@with_options
def diff(options: Options, old: str, new: str, pin_descriptions: bool) -> None:
    """Say whether a change of tools could break a caller.

    Each file is a tools.json, or what `toolfleet tools SERVER -o json` prints. It exits with 1 if a caller could
    break, and with 2 if a file cannot be read.
    """
    from toolfleet_cli.diff import diff

    options.refuse_files()
    diff(old, new, pin_descriptions, options.json)


@cli.command()
@click.argument("server", type=SERVER)
@click.option("--digest", metavar="DIGEST", help="Approve only if this is still the held catalog.")
@with_options
def approve(options: Options, server: str, digest: str | None) -> None:
    """Release a server's held revision."""
    from toolfleet_cli.approve import approve

    approve(options.cluster(), server, digest, options.json)


@cli.command()
@click.option("--port", type=click.IntRange(0, 65535), required=True, help="The port; 0 takes any.")
@token_file
@click.option("--no-auth", is_flag=True, help="Admit every program on this machine.")
@click.option("--url", metavar="URL", help="A server on HTTP, in place of a COMMAND.")
@click.option("--sse", is_flag=True, help="The server at --url speaks the older SSE transport.")
@click.option(
    "--isolation",
    type=click.Choice(["caller", "session", "shared"]),
    default="caller",
    show_default=True,
    help="Who shares a stdio process.",
)
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@with_options
def gateway(options: Options, token_file: str | None, no_auth: bool, **settings: Any) -> None:
    """Run the gateway alone, on loopback, at /mcp.

    \b
      toolfleet gateway --port 8080 --token-file token -- uvx mcp-server-time
    """
    options.refuse_files()
    if (token_file is None) != no_auth:
        raise click.UsageError("Give either --token-file or --no-auth.")
    if bool(settings["command"]) == bool(settings["url"]):
        raise click.UsageError("Give either a command after --, or --url.")
    from toolfleet_cli.files import read_token
    from toolfleet_cli.gateway import gateway

    gateway(token=None if token_file is None else read_token(token_file), **settings)


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@with_options
def completion(_: Options, shell: str) -> None:
    """Print a script for shell completion.

    \b
      source <(toolfleet completion bash)
    """
    from click.shell_completion import shell_complete

    shell_complete(cli, {}, "toolfleet", "_TOOLFLEET_COMPLETE", f"{shell}_source")


if __name__ == "__main__":  # prints help.txt
    from toolfleet_cli.main import HELP_BREAK

    root = click.Context(cli, info_name="toolfleet", **cli.context_settings)
    pages = [root, *(click.Context(command, root, name) for name, command in sorted(cli.commands.items()))]
    print(HELP_BREAK.join(f"{page.get_help()}\n" for page in pages), end="")
