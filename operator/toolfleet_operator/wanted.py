"""The revision that a server's spec asks for, and whether it can start."""

import asyncio
import time

from msgspec.structs import replace

from toolfleet_api.config import Problem
from toolfleet_api.server import MCPServer
from toolfleet_operator import images, revisions, sandbox
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import SECRET
from toolfleet_operator.references import Inputs
from toolfleet_operator.revisions import History, Revision
from toolfleet_operator.view import key_of

LOOKUP_RETRY = 30


def wanted_revision(
    ctx: Context, server: MCPServer, notes: Notes, history: History, inputs: Inputs
) -> tuple[Revision | None, Problem | None]:
    """The revision that the spec asks for, unless it may not or cannot start yet."""
    spec = server.spec
    wanted = Revision(source=revisions.source_of(spec), inputs=inputs.content)
    if blocker := sandbox.check(server, ctx.site.settings.sandbox) or inputs.missing:
        return None, blocker
    if known := next((r for r in (*history.accepted[::-1], history.held) if r and r.id == wanted.id), None):
        return replace(wanted, image=known.image), None
    if not spec.image or (spec.stopped and not history.accepted):
        return wanted, None
    image = _look_up(ctx, server, notes, wanted)
    if image and not (spec.command or spec.port or image.entrypoint or image.cmd or (spec.args and not image.error)):
        if not image.error:
            return None, Problem(reason="NoCommand", message=f"Image {spec.image} names no command; set spec.command.")
        ctx.queue.add_later(key_of(server), LOOKUP_RETRY)
        message = (
            f"Cannot pull the config of image {spec.image}: {image.error}. Check its name and imagePullSecrets; "
            "if only the nodes can pull it, set spec.command."
        )
        return None, Problem(reason="ImagePullFailed", message=message)
    return replace(wanted, image=replace(image, error=None)) if image else None, None


def _look_up(ctx: Context, server: MCPServer, notes: Notes, wanted: Revision) -> images.Image | None:
    """In the background, so that a slow registry holds no worker."""

    async def inspect() -> images.Image:
        if server.spec.image_pull_policy == "Never":
            return images.Image(error="imagePullPolicy is Never")
        refs = server.spec.image_pull_secrets or []
        secrets = [await ctx.kube.get(SECRET, server.ref.namespace, ref.name) for ref in refs]
        return await images.inspect(server.spec.image or "", list(filter(None, secrets)))

    if notes.lookup and notes.lookup[0] == wanted.id:
        _, since, task = notes.lookup
        if not task.done():
            return None
        image = images.Image(error="a pull Secret cannot be read") if task.exception() else task.result()
        needed = not (server.spec.command or server.spec.port)
        if not (image.error and needed and time.monotonic() - since > LOOKUP_RETRY):
            return image
    else:
        image = None
    notes.lookup = (wanted.id, time.monotonic(), asyncio.create_task(inspect()))
    notes.lookup[2].add_done_callback(lambda _: ctx.queue.add(key_of(server)))
    return image
