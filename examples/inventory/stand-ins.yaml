# What the example needs from outside: a scripted stand-in for a model, and a mail sink. Neither is part of toolfleet.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scripted-model
spec:
  selector:
    matchLabels: {app: scripted-model}
  template:
    metadata:
      labels: {app: scripted-model}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: main
          image: localhost/toolfleet:dev
          command: [python, /app/scripted-model.py]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
          resources: {limits: {cpu: 500m, memory: 64Mi}, requests: {cpu: 10m}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: code, mountPath: /app}]
      volumes: [{name: code, configMap: {name: stand-ins}}]
---
apiVersion: v1
kind: Service
metadata:
  name: scripted-model
spec:
  selector: {app: scripted-model}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mail-sink
spec:
  selector:
    matchLabels: {app: mail-sink}
  template:
    metadata:
      labels: {app: mail-sink}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: main
          image: localhost/toolfleet:dev
          command: [python, /app/mail-sink.py]
          readinessProbe: {tcpSocket: {port: 2525}, periodSeconds: 2}
          resources: {limits: {cpu: 500m, memory: 64Mi}, requests: {cpu: 10m}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: code, mountPath: /app}]
      volumes: [{name: code, configMap: {name: stand-ins}}]
---
apiVersion: v1
kind: Service
metadata:
  name: mail-sink
spec:
  selector: {app: mail-sink}
  ports: [{port: 2525}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stand-ins
data:
  scripted-model.py: |
    """A script that stands in for a language model. It knows three requests, and answers from what the tools returned."""

    import json
    import os
    import re
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


    def decide(question, results):
        """A tool's name and arguments, or the answer."""
        last = results[-1] if results else ""
        typed, address = re.search(r"SELEC.*", question), re.search(r"[-.\w]+@[-.\w]+\w", question)
        if not results:
            if typed:
                return "inventory__query_db", {"sql": typed[0]}
            if item := re.search(r"Item \w+", question):
                return "inventory__query_db", {"sql": f"SELECT * FROM inventory WHERE item = '{item[0]}'"}
            if "low" in question:
                return "inventory__query_db", {"sql": "SELECT * FROM inventory WHERE quantity < 10"}
            return "I am a script, not a model. Ask about an item or about low stock, or give me a query."
        if typed and len(results) == 1 and 'near "SELEC": syntax error' in last:
            return "inventory__query_db", {"sql": typed[0].replace("SELEC ", "SELECT ", 1)}
        if not last.startswith("[{"):
            return f"The tool said: {last}"
        stock = "; ".join(": ".join(map(str, row.values())) for row in json.loads(last))
        if address:
            return "mail__send_email", {"to": address[0], "subject": "Low stock", "body": stock}
        return f"In stock: {stock}."


    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            messages = request["messages"]
            asked = max(index for index, message in enumerate(messages) if message["role"] == "user")
            step = decide(messages[asked]["content"], [m["content"] for m in messages[asked:] if m["role"] == "tool"])
            message, finish = {"role": "assistant", "content": step}, "stop"
            if isinstance(step, tuple):
                function = {"name": step[0], "arguments": json.dumps(step[1])}
                call = {"index": 0, "id": f"call_{len(messages)}", "type": "function", "function": function}
                message, finish = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
            stream = request.get("stream")
            choice = {"index": 0, "delta" if stream else "message": message, "finish_reason": finish}
            body = json.dumps({"id": "scripted", "model": "scripted", "choices": [choice]})
            self.send_response(200)
            self.send_header("content-type", "text/event-stream" if stream else "application/json")
            self.end_headers()
            self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if stream else body).encode())


    ThreadingHTTPServer((os.environ.get("ADDRESS", ""), int(os.environ.get("PORT", 8080))), Handler).serve_forever()
  mail-sink.py: |
    """An SMTP server that prints each message and delivers none."""

    import os
    from contextlib import suppress
    from socketserver import StreamRequestHandler, ThreadingTCPServer


    class Handler(StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):  # the readiness probe hangs up
                self.converse()

        def converse(self):
            self.wfile.write(b"220 sink\r\n")
            for command in self.rfile:
                if command.upper().startswith(b"QUIT"):
                    return self.wfile.write(b"221 Bye\r\n")
                if command.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 Go on\r\n")
                    for line in self.rfile:
                        if line == b".\r\n":
                            break
                        print(line.decode(errors="replace").rstrip(), flush=True)
                self.wfile.write(b"250 OK\r\n")


    ThreadingTCPServer((os.environ.get("ADDRESS", ""), int(os.environ.get("PORT", 2525))), Handler).serve_forever()
