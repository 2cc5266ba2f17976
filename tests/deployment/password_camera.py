"""Runs in a container: serves the site folder over HTTP, to `admin` with the password in its argument."""

import base64
import functools
import http.server
import sys


class Camera(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(f"admin:{sys.argv[1]}".encode()).decode():
            super().do_GET()
        else:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()


http.server.ThreadingHTTPServer(("", 8000), functools.partial(Camera, directory="/etc/framebus")).serve_forever()
