"""Local stand-ins for the servers that Set up downloads from."""

import base64
import hashlib
import io
import select
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Server(ThreadingHTTPServer):
    """On this computer alone. `asked` lists what it was asked for."""

    def __init__(self, handler, certificate=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.asked, self.port = [], self.server_address[1]
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        """A client that is cancelled hangs up."""


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.append(f"{self.command} {self.path}")


def files(folder, certificate=None):
    """A folder of folders of wheels is a package index."""
    return Server(partial(_Files, directory=str(folder)), certificate)


class _Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        host, port = self.path.split(":")
        login = base64.b64decode(self.headers.get("Proxy-Authorization", " ").split(" ")[1])
        if login.decode() != self.server.login or host not in ("127.0.0.1", "localhost"):
            self.send_error(407)
            return
        self.server.asked.append(self.path)
        with socket.create_connection(("127.0.0.1", int(port))) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while ready := select.select(list(other), [], [], 30)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                other[ready[0]].sendall(data)

    def log_message(self, *_):
        pass


def proxy(login):
    server = Server(_Proxy)
    server.login = login
    return server


def certificates(folder):
    """A new authority's file, and that of a server's key and certificate, signed by it."""
    authority, key, server = (str(folder / name) for name in ("ca.pem", "ca.key", "server.pem"))
    new = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048"]
    run = partial(subprocess.check_output, stderr=subprocess.DEVNULL)
    run([*new, "-subj", "/CN=Institute", "-keyout", key, "-out", authority])
    signed = ["-subj", "/CN=localhost", "-CA", authority, "-CAkey", key, "-keyout", "-"]
    signed += ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    Path(server).write_bytes(run([*new, *signed, "-addext", "basicConstraints=CA:FALSE"]))
    return authority, server


def wheel(index, name, version, contents):
    """Returns its hash."""
    path, about = index / name / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    contents = contents | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{about}/RECORD"] = "".join(f"{file},,\n" for file in [*contents, f"{about}/RECORD"])
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in contents.items():
            (entry := zipfile.ZipInfo(file)).external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def python_archive(mirror, pins, target, contents):
    """In the standalone Python's layout, from texts and paths by name. Returns its hash."""
    path = mirror / pins.PYTHON_BUILD / pins.python_archive(target)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in contents.items():
            if isinstance(content, Path):
                archive.add(content, f"python/{name}", recursive=False)
            else:
                entry = tarfile.TarInfo(f"python/{name}")
                entry.size, entry.mode = len(content.encode()), 0o755
                archive.addfile(entry, io.BytesIO(content.encode()))
    return hashlib.sha256(path.read_bytes()).hexdigest()
