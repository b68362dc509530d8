"""An OIDC issuer's public half over HTTPS, from the variables ISSUER, JWKS and PEM."""

import json
import os
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        discovery = json.dumps({"issuer": os.environ["ISSUER"], "jwks_uri": f"{os.environ['ISSUER']}/keys"})
        body = (os.environ["JWKS"] if self.path == "/keys" else discovery).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


Path("/tmp/tls.pem").write_text(os.environ["PEM"])
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/tmp/tls.pem")
server = ThreadingHTTPServer(("", int(os.environ["PORT"])), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
