"""`toolfleet ask`: runs of an Agent, with their steps, and prompts for approval."""

import sys
import uuid

import msgspec

from toolfleet_api.config import Json
from toolfleet_api.text import one_line
from toolfleet_cli import terminal
from toolfleet_cli.fleet import Fleet
from toolfleet_cli.terminal import Failure, show, tell


class Undecided(Failure):
    exit_code = 3


class Conversation:
    def __init__(self, fleet: Fleet, agent: str, stored_as: str | None, as_json: bool) -> None:
        self._fleet, self._agent, self._id, self._as_json = fleet, agent, stored_as, as_json
        self._history: list[Json] = []  # for an Agent that keeps none
        self._steps: list[Json] = []

    def chat(self) -> None:
        if self._id is None and self._get("/v1/models")["data"][0]["toolfleet"]["memory"]:
            self._id = uuid.uuid4().hex[:12]
        tell(f"Talking to {self._agent}{f' in conversation {self._id}' if self._id else ''}. End with Ctrl-D.")
        if self._id and (waiting := self._get(f"/v1/conversations/{self._id}", missing_ok=True).get("approvals")):
            self._finish(self._run([], self._decide(waiting)))
        while (question := _prompt("> ")) is not None:
            try:
                if question:
                    self.ask(question)
            except Failure as failure:
                if not sys.stdin.isatty():
                    raise
                failure.show()

    def ask(self, question: str) -> None:
        message = {"role": "user", "content": question}
        outcome = self._finish(self._run([*self._history, message]))
        if self._id is None:
            self._history += [message, {"role": "assistant", "content": outcome["answer"]}]

    def _finish(self, outcome: Json) -> Json:
        try:
            while outcome["stop"] == "approval":
                outcome = self._run([], self._decide(outcome["approvals"]))
        finally:
            if self._as_json:
                terminal.show_json(outcome | {"steps": self._steps})
            self._steps = []
        if outcome["stop"] != "answer":
            raise Failure(f"The run stopped before its answer: {outcome['stop']}. {outcome['answer']}".strip())
        if not self._as_json:
            show(outcome["answer"])
        return outcome

    def _decide(self, approvals: list[Json]) -> dict[str, bool]:
        decisions = {}
        for approval in approvals:
            # In full: what is approved must be what was seen.
            tell(f"{one_line(approval['agent'])} wants to call {_name(approval)} with:")
            tell(terminal.as_json(approval["arguments"], indent=2))
            if (reply := _prompt("Allow this call? [y/N] ")) is None:
                again = self._fleet.command_line("ask", self._agent, "--conversation", str(self._id))
                raise Undecided(f"The run waits for approval, and there is no input. Go on with: {again}")
            decisions[approval["id"]] = reply.lower() in ("y", "yes")
        return decisions

    def _run(self, messages: list[Json], approvals: dict[str, bool] | None = None) -> Json:
        options = {"steps": True, "conversation": self._id, "approvals": approvals}
        request = {
            "model": self._agent,
            "messages": messages,
            "stream": True,
            "toolfleet": {key: value for key, value in options.items() if value is not None},
        }
        said, outcome = "", {}
        with (
            self._fleet.connection("agent", self._agent) as connection,
            terminal.waiting(lambda: f"Waiting for {self._agent}", after=15),
        ):
            body = msgspec.json.encode(request)
            for chunk in connection.messages("/v1/chat/completions", {"content-type": "application/json"}, body):
                self._check(chunk)
                said += "".join(choice["delta"].get("content") or "" for choice in chunk.get("choices", []))
                extra = chunk.get("toolfleet", {})
                if "stop" in extra:
                    outcome = extra
                    continue
                for step in extra.get("steps", []):
                    if step["type"] == "call" and said.strip():  # words before a call are no answer
                        self._step({"type": "thought", "text": said.strip()})
                        said = ""
                    self._step(step)
        if not outcome:
            raise Failure(f"Agent {self._agent} broke off the run; its tools may have had an effect.")
        self._id = outcome.get("conversation") or self._id
        return outcome | {"answer": said.strip()}

    def _step(self, step: Json) -> None:
        self._steps.append(step)
        if step["type"] == "call":
            tell(f"  -> {_name(step)} {one_line(terminal.as_json(step['arguments']))}")
        elif step["type"] == "result":
            tell(f"  <- {'error: ' if step['error'] else ''}{one_line(step['text'])}")
        else:
            tell(f"  .. {one_line(step['text'])}")

    def _get(self, path: str, missing_ok: bool = False) -> Json:
        with self._fleet.connection("agent", self._agent) as connection:
            (answer,) = connection.messages(path, {})
        return answer if missing_ok else self._check(answer)

    def _check(self, answer: Json) -> Json:
        if "error" in answer:
            raise Failure(f"Agent {self._agent}: {answer['error']['message']}")
        return answer


def _name(call: Json) -> str:
    return one_line("/".join(filter(None, [call["server"], call["tool"]])))


def _prompt(text: str) -> str | None:
    """None at the end of input."""
    tell(text, end="")
    line = sys.stdin.readline()
    if not line or not sys.stdin.isatty():
        tell(line.strip())
    return line.strip() if line else None
