"""FDDB's hosts and GitHub's archive address, played by a server on loopback.

`python -m tests.fddb.stand_in FDDB COMMAND...` runs a command with an empty home, dead official
hosts, and a public copy made from the folder FDDB. It fails unless the copy was fetched once.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from fddb360_datasets.fddb.downloads import MIRRORS

LISTS, PHOTOS, SECOND_PHOTOS, COPY = dict.fromkeys(
    "/" + url.partition("://")[2] for mirror in MIRRORS for url in mirror.urls
)
FOREIGN = {
    "main.py": b"raise SystemExit('not ours')",
    "arrays/faces.npy": bytes(5000),
    "arrays/fddb-crops.zip": b"no archive",
    "2002/07/19/big/img_0.jpg": b"a photo that FDDB does not label",
    "FDDB-folds/FDDB-fold-01.txt": b"2002/08/11/big/img_591\n",
}


def mirrors_at(server):
    """The real table, with each address as a path on `server`."""
    return [
        mirror._replace(urls=tuple(f"{server}/{url.partition('://')[2]}" for url in mirror.urls))
        for mirror in MIRRORS
    ]


def commit_archive(files):
    """The files as GitHub wraps the copy's commit, among files that are none of FDDB's."""
    commit = COPY.rpartition("/")[2].removesuffix(".tar.gz")
    files = FOREIGN | {name.removeprefix("originalPics/"): data for name, data in files.items()}
    archive = io.BytesIO()
    options = {"compresslevel": 1, "pax_headers": {"comment": commit}}
    with tarfile.open(fileobj=archive, mode="w:gz", **options) as tar:
        for name, data in sorted(files.items()):
            info = tarfile.TarInfo(f"ECE763_Project1-{commit}/{name}")
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return archive.getvalue()


def answer(body=b"", status=200, length="true", then_stall=False, **headers):
    def send(handler):
        handler.send_response(status)
        if length is not None:
            headers["Content-Length"] = len(body) if length == "true" else length
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)
        if then_stall:
            silence(handler)

    return send


def silence(handler):
    handler.server.done.wait()


def hang_up(handler):
    handler.close_connection = True


WEB_PAGE = answer(b"<!DOCTYPE html><title>This domain is for sale</title>")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        with suppress(ConnectionError):  # a probe reads only the start
            self.server.answer_to(self.path)(self)

    def log_message(self, *args):
        pass


@contextmanager
def serving(answer_to):
    """A server that answers each request by `answer_to(path)`, and lists them in `asked`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer_to, server.asked, server.done = answer_to, [], threading.Event()
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.done.set()
            server.shutdown()


def routes(archive):
    """Dead official hosts, and the copy as GitHub serves it: by a redirect, with no length."""
    return {
        LISTS: hang_up,
        PHOTOS: answer(status=404),
        SECOND_PHOTOS: WEB_PAGE,
        COPY: answer(status=302, Location="/codeload"),
        "/codeload": answer(archive, length=None),
    }


SITECUSTOMIZE = """
from importlib.util import find_spec

if find_spec("fddb360_datasets"):
    from fddb360_datasets.fddb import downloads
    from fddb360_datasets.fddb.downloads import Mirror

    downloads.MIRRORS = {mirrors!r}
"""


@contextmanager
def first_call(fddb):
    """Yield the variables that give a new process stand-ins in place of the real mirrors."""
    paths = (path for path in Path(fddb).rglob("*") if path.is_file())
    archive = commit_archive({p.relative_to(fddb).as_posix(): p.read_bytes() for p in paths})
    with serving(routes(archive).get) as server, tempfile.TemporaryDirectory() as folder:
        script = SITECUSTOMIZE.format(mirrors=mirrors_at(server.address))
        Path(folder, "sitecustomize.py").write_text(script)
        # Port 9 has no server, so a process that missed the table still stays on loopback.
        proxies = dict.fromkeys(["http_proxy", "https_proxy"], "http://127.0.0.1:9")
        yield {"PYTHONPATH": folder, "no_proxy": "127.0.0.1", **proxies}
    assert server.asked.count("/codeload") == 1, server.asked


if __name__ == "__main__":
    with first_call(sys.argv[1]) as variables, tempfile.TemporaryDirectory() as home:
        variables |= {"FDDB360_HOME": home, "FDDB360_SOURCE": ""}
        subprocess.run(sys.argv[2:], env=os.environ | variables, check=True)
