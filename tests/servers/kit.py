"""A small MCP server on the standard library, for fixtures.

Options: `--era legacy|modern|both`, `--version V` of the legacy era, `--page SIZE`, and `--http PORT` or `--sse PORT`.
"""

import argparse
import itertools
import json
import os
import queue
import sys
import threading

PREFIX = "io.modelcontextprotocol/"
LISTS = {"tools": "tools", "prompts": "prompts", "resources": "resources", "resources/templates": "resourceTemplates"}
parser = argparse.ArgumentParser()
parser.add_argument("--era", default="both", choices=["legacy", "modern", "both"])
parser.add_argument("--version", default="2025-11-25")
parser.add_argument("--page", type=int, default=1000)
parser.add_argument("--http", type=int)
parser.add_argument("--sse", type=int)
options, extra_options = parser.parse_known_args()
_ids = itertools.count(1)
_output = open(1, "wb", closefd=False)  # noqa: SIM115
_writing = threading.Lock()


class Error(Exception):
    def __init__(self, code, message, data=None):
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class NeedsInput(Exception):
    def __init__(self, requests, state=None):
        self.result = {"resultType": "input_required", "inputRequests": requests}
        self.result |= {"requestState": state} if state else {}


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def write(data):
    with _writing:
        _output.write(data)  # under PYTHONUNBUFFERED, sys.stdout may write only a part
        _output.flush()


class Peer:
    """The other end of stdio, or of an HTTP session."""

    def __init__(self, send):
        self.send = send
        self.capabilities, self.answers, self.requests, self.uris = {}, {}, {}, set()
        self.initialized = False


class Request:
    def __init__(self, peer, message, send, headers):
        self.peer, self.id, self.send, self.headers = peer, message["id"], send, headers
        self.params = message.get("params") or {}
        self.meta = self.params.get("_meta", {})
        self.modern = options.era != "legacy" and PREFIX + "protocolVersion" in self.meta
        self.capabilities = self.meta[PREFIX + "clientCapabilities"] if self.modern else peer.capabilities
        self.cancelled = threading.Event()

    def notify(self, method, **params):
        self.send({"method": f"notifications/{method}", "params": params})

    def progress(self, done, total):
        if "progressToken" in self.meta:
            self.notify("progress", progressToken=self.meta["progressToken"], progress=done, total=total)

    def log(self, data, level="info"):
        if not self.modern or PREFIX + "logLevel" in self.meta:
            self.notify("message", level=level, data=data)

    def require(self, capability):
        if capability not in self.capabilities:
            raise Error(-32021, f"This needs {capability}.", {"requiredCapabilities": {capability: {}}})

    def ask(self, state=None, **questions):
        """The client's answers, by the means of its era."""
        if self.modern:
            given = self.params.get("inputResponses")
            if isinstance(given, dict) and all(isinstance(given.get(key), dict) for key in questions):
                return given
            raise NeedsInput(questions, state)
        return {key: self._ask_now(question) for key, question in questions.items()}

    def _ask_now(self, question):
        answers = self.peer.answers[question_id := next(_ids)] = queue.Queue()
        self.send({"id": question_id} | question)
        answer = answers.get()
        if "error" in answer:
            raise Error(answer["error"]["code"], answer["error"]["message"])
        return answer["result"]


class Server:
    def __init__(self, name):
        self.info = {"name": name, "version": "1"}
        self.lists = {key: [] for key in LISTS.values()}
        self.handlers = {}
        self.methods = {}  # further methods, or replacements
        self.peers, self.listeners, self.notices = [], [], []

    def add(self, kind, name, handler, **fields):
        self.handlers[kind, name] = handler
        self.lists[kind] = [item for item in self.lists[kind] if item["name"] != name]
        self.lists[kind].append({"name": name, "description": handler.__doc__ or name} | fields)

    def tool(self, schema=None, **properties):
        def register(handler):
            own = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
            self.add("tools", handler.__name__, handler, inputSchema=schema or own)
            return handler

        return register

    def announce(self, method, **params):
        """A list or a resource has changed."""
        message, uri = {"method": f"notifications/{method}"}, params.get("uri")
        for peer in self.peers:
            if peer.initialized and (not uri or uri in peer.uris):
                peer.send(message | {"params": params})
        for request in self.listeners:
            wanted = request.params["notifications"]
            if (
                uri in wanted.get("resourceSubscriptions", ())
                if uri
                else wanted.get(method.split("/")[0] + "ListChanged")
            ):
                request.send(message | {"params": params | {"_meta": {PREFIX + "subscriptionId": request.id}}})

    def _answer(self, request, method):
        params, peer = request.params, request.peer
        capabilities = {key: {"listChanged": True} for key in ("tools", "prompts", "resources")}
        capabilities |= {"resources": {"listChanged": True, "subscribe": True}, "logging": {}, "completions": {}}
        if method in self.methods:
            return self.methods[method](request)
        if method == "server/discover" and request.modern:
            meta = {PREFIX + "serverInfo": self.info}
            return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "_meta": meta}
        if method == "initialize" and options.era != "modern" and not peer.initialized:
            peer.capabilities, peer.initialized = params["capabilities"], True
            return {"protocolVersion": options.version, "capabilities": capabilities, "serverInfo": self.info}
        if not request.modern and not peer.initialized:
            raise Error(-32600, "The handshake is missing, or is not of this server's era.")
        if key := LISTS.get(method.removesuffix("/list")):
            end = int(params.get("cursor", 0)) + options.page
            more = {"nextCursor": str(end)} if end < len(self.lists[key]) else {}
            return {key: self.lists[key][end - options.page : end]} | more
        if handler := self.handlers.get((method.split("/")[0], params.get("name"))):
            return handler(request, **params.get("arguments") or {})
        if method == "subscriptions/listen" and request.modern:
            return self._listen(request)
        if method in ("resources/subscribe", "resources/unsubscribe"):
            (peer.uris.add if method == "resources/subscribe" else peer.uris.discard)(params["uri"])
        elif method not in ("ping", "logging/setLevel"):
            raise Error(-32602 if "name" in params else -32601, "Not found")
        return {}

    def _listen(self, request):
        self.listeners.append(request)
        meta = {PREFIX + "subscriptionId": request.id}
        request.notify("subscriptions/acknowledged", notifications=request.params["notifications"], _meta=meta)
        request.cancelled.wait()
        self.listeners.remove(request)
        return {"_meta": meta}

    def _run(self, request, method):
        try:
            result = self._answer(request, method)
            if request.modern and result is not None:
                cached = method.endswith(("/list", "/read", "/discover"))
                result = {"resultType": "complete"} | ({"ttlMs": 0, "cacheScope": "public"} if cached else {}) | result
            answer = None if result is None else {"result": result}
        except NeedsInput as need:
            answer = {"result": need.result}
        except Error as error:
            answer = {"error": error.error}
        request.peer.requests.pop(request.id, None)
        if answer and not request.cancelled.is_set():
            request.send({"id": request.id} | answer)

    def take(self, peer, message, send, headers=None):
        """The request that the message starts, if any, and its thread."""
        if "method" not in message:
            peer.answers.pop(message["id"]).put(message)
        elif "id" not in message:
            self.notices.append(message["method"])
            if request := peer.requests.get(message.get("params", {}).get("requestId")):
                request.cancelled.set()
        else:
            request = peer.requests[message["id"]] = Request(peer, message, send, headers or {})
            request.thread = threading.Thread(target=self._run, args=(request, message["method"]), daemon=True)
            request.thread.start()
            return request
        return None

    def main(self):
        if port := options.http or options.sse:
            from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer  # half of the time to start

            ThreadingHTTPServer.request_queue_size = 128
            handler = type("Bound", (Handler, BaseHTTPRequestHandler), {"mcp": self})
            ThreadingHTTPServer(("127.0.0.1", port), handler).serve_forever()
        self.peers.append(peer := Peer(lambda message: write(_encode(message) + b"\n")))
        for line in sys.stdin.buffer:
            self.take(peer, json.loads(line), peer.send)


def _encode(message):
    return json.dumps({"jsonrpc": "2.0"} | message).encode()


class Handler:
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    sessions = {}

    def log_message(self, *_):
        pass

    def _plain(self, status):
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    def _stream(self, events, session=None, request=None):
        self.send_response(200)
        for header in [("content-type", "text/event-stream"), ("connection", "close"), ("mcp-session-id", session)]:
            if header[1]:
                self.send_header(*header)
        self.end_headers()
        try:
            while not request or request.thread.is_alive() or not events.empty():
                try:
                    event = events.get(timeout=0.05)
                except queue.Empty:
                    event = b":\r\n\r\n"
                self.wfile.write(event if isinstance(event, bytes) else b"data: %b\r\n\r\n" % _encode(event))
                if isinstance(event, dict) and "method" not in event and request:
                    break
        except OSError:
            if request and request.modern:
                self.mcp.notices.append("notifications/cancelled")
                request.cancelled.set()

    def _open(self):
        events = queue.Queue()
        peer = self.sessions[session := os.urandom(8).hex()] = Peer(events.put)
        peer.events = events
        self.mcp.peers.append(peer)
        return session, peer

    def do_GET(self):
        if options.sse and self.path == "/sse":
            session, peer = self._open()
            peer.events.put(f"event: endpoint\ndata: /messages?{session}\n\n".encode())
        elif not (peer := self.sessions.get(self.headers["mcp-session-id"])):
            return self._plain(405)
        return self._stream(peer.events)

    def do_DELETE(self):
        if peer := self.sessions.pop(self.headers["mcp-session-id"], None):
            self.mcp.peers.remove(peer)
        self._plain(200)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if options.sse:
            if peer := self.sessions.get(self.path.removeprefix("/messages?")):
                self.mcp.take(peer, message, peer.send, headers)
            return self._plain(202 if peer else 405)
        session = headers.get("mcp-session-id")
        if message.get("method") == "initialize" and options.era != "modern":
            session, peer = self._open()
        elif session and not (peer := self.sessions.get(session)):
            return self._plain(404)
        elif not session:
            if options.era == "legacy" or headers.get("mcp-method") != message.get("method"):
                return self._plain(400)
            peer = Peer(None)
        events = queue.Queue()
        request = self.mcp.take(peer, message, events.put, headers)
        return self._stream(events, session, request) if request else self._plain(202)
