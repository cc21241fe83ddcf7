"""moto's S3 on loopback. It notes requests, can fail in bursts, and grants rights by prefix."""

import logging
import threading
from contextlib import contextmanager

from moto.server import create_backend_app
from pyarrow import fs
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

BUCKET, PREFIX = "bucket", "team/me"
KEY, SECRET = "dummykey", "dummy/s3cr3t+word"
VARIABLES = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
}
ERROR = "<Error><Code>{}</Code><Message>Refused by the test</Message></Error>"


class Server:
    def __init__(self):
        self.app, self.lock = create_backend_app("s3"), threading.Lock()
        self.http = make_server("127.0.0.1", 0, self.answer, threaded=True)
        self.endpoint = f"127.0.0.1:{self.http.server_port}"
        self.reset()

    def reset(self):
        self.requests, self.refused, self.faults = [], [], 0
        self.is_failing, self.may_delete = lambda number: False, True
        self.overwrites = []  # contents that replace an object just before each of the next GETs

    def uri(self, path):
        query = f"endpoint_override={self.endpoint}&scheme=http&region=us-east-1"
        return f"s3://{BUCKET}/{PREFIX}/{path}?{query}"

    def answer(self, environ, respond):
        request = Request(environ)
        key = request.path.removeprefix(f"/{BUCKET}").lstrip("/")
        method = "LIST" if request.method == "GET" and not key else request.method
        key = key or request.args.get("prefix", "")
        with self.lock:
            self.requests.append((method, key))
            if method == "GET" and self.overwrites:
                headers = {name: request.headers[name] for name in ("Host", "Authorization")}
                client = self.app.test_client()
                client.put(request.path, data=self.overwrites.pop(0), headers=headers)
            error = None
            if not key.startswith(f"{PREFIX}/") or (method == "DELETE" and not self.may_delete):
                self.refused.append((method, key))
                error = "AccessDenied", 403
            elif self.is_failing(len(self.requests)):
                self.faults += 1
                error = "ServiceUnavailable", 503
            if error is None:
                return list(self.app(environ, respond))
        request.get_data()
        return Response(ERROR.format(error[0]), error[1])(environ, respond)

    def download(self, path, into):
        """Copies the files under `path` to a local folder, and returns that."""
        self.is_failing = lambda number: False
        store = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            endpoint_override=self.endpoint,
            scheme="http",
            region="us-east-1",
        )
        root = f"{BUCKET}/{PREFIX}/{path}/"
        for info in store.get_file_info(fs.FileSelector(root, recursive=True)):
            if info.is_file and info.size:
                (file := into / info.path.removeprefix(root)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                file.write_bytes(store.open_input_file(info.path).read())
        return into


@contextmanager
def running():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    server.app.test_client().put(f"/{BUCKET}", headers={"Host": server.endpoint})
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.http.shutdown()
