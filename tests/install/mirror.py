"""usage: mirror.py TARBALL

Stands in for Open MPI's site, on a port of loopback that it prints. Whatever is asked
for under /whole is TARBALL. Under /cut the connection ends halfway, under /unsized it
does so with no length given, and elsewhere there is nothing.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

TARBALL = Path(sys.argv[1]).read_bytes()


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        kind = self.path.split("/")[1]
        if kind not in ("whole", "cut", "unsized"):
            self.send_error(404)
            return
        self.send_response(200)
        if kind != "unsized":
            self.send_header("Content-Length", str(len(TARBALL)))
        self.end_headers()
        self.wfile.write(TARBALL if kind == "whole" else TARBALL[: len(TARBALL) // 2])


server = HTTPServer(("127.0.0.1", 0), Mirror)
print(server.server_port, flush=True)
server.serve_forever()
