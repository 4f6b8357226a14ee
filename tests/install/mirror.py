"""usage: mirror.py TARBALL

Stands in for Open MPI's download site, on a loopback port that it prints. Any path
under /whole returns TARBALL. Under /cut the connection closes halfway through, and
under /unsized it does so without a Content-Length. Any other path is a 404.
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
