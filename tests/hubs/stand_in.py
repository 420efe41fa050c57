"""As much of the Hugging Face Hub as an upload needs, on loopback."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextmanager
def running_hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class Hub(ThreadingHTTPServer):
    """Holds one repository, me/faces."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None  # until the repository exists
        self.files, self.blobs, self.requests = {}, {}, []
        self.refused = lambda path: False

    def answer(self, path, body):
        if self.refused(path):
            return 403, {"error": "not allowed"}
        if path.startswith("/blobs/"):
            self.blobs[path.removeprefix("/blobs/")] = body
            return 200, {}
        if path.endswith("/commit/main"):
            return self.commit(map(json.loads, body.splitlines()))
        asked = json.loads(body or "{}")
        if path == "/api/repos/create":
            status = 200 if self.private is None else 409
            if self.private is None:
                self.private = asked.get("private") or asked.get("visibility") == "private"
            return status, {"url": f"{self.url}/datasets/me/faces"}
        if path.removesuffix("/revision/main") == "/api/datasets/me/faces":
            siblings = [{"rfilename": name} for name in self.files]
            return 200, {"id": "me/faces", "private": self.private, "siblings": siblings}
        if path.endswith("/preupload/main"):
            return 200, {"files": [self.upload_mode(file["path"]) for file in asked["files"]]}
        if path.endswith("/objects/batch"):
            return 200, {"objects": [self.upload_action(blob) for blob in asked["objects"]]}
        return (200 if path == "/api/validate-yaml" else 404), {}

    def upload_mode(self, name):
        mode = "lfs" if name.endswith(".parquet") else "regular"
        return {"path": name, "uploadMode": mode, "shouldIgnore": False}

    def upload_action(self, blob):
        if blob["oid"] in self.blobs:
            return blob
        return {**blob, "actions": {"upload": {"href": f"{self.url}/blobs/{blob['oid']}"}}}

    def commit(self, lines):
        for line in lines:
            value = line["value"]
            if line["key"] == "file":
                self.files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                self.files[value["path"]] = self.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del self.files[value["path"]]
        return 200, {"commitUrl": f"{self.url}/datasets/me/faces/commit/1", "commitOid": "1"}

    def download(self):
        for name, data in self.files.items():
            Path("received", name).parent.mkdir(parents=True, exist_ok=True)
            Path("received", name).write_bytes(data)
        return "received"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path = self.path.partition("?")[0]
        self.server.requests.append(path)
        status, answer = self.server.answer(
            path, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        )
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST

    def log_message(self, *args):
        pass
