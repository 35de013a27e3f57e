"""Debian's Prometheus on loopback, taking remote writes."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlencode

from . import PATIENCE, free_port, server_program, wait_for
from .exposition import Sample
from .http import get


class Prometheus:
    def __init__(self, directory, config=None, args=()):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "config.yml").write_text(json.dumps(config or {}))
        self.port = free_port()
        self.write_url = f"http://127.0.0.1:{self.port}/api/v1/write"
        self.args = args
        self.process = None

    def start(self):
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [server_program("prometheus"), f"--config.file={self.directory}/config.yml",
                 f"--storage.tsdb.path={self.directory}/data", "--web.enable-remote-write-receiver",
                 f"--web.listen-address=127.0.0.1:{self.port}", *self.args], stderr=log)
        wait_for(lambda: get(self.port, "/-/ready")[0] == 200, "Prometheus to be ready")
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(PATIENCE)
            self.process = None

    def api(self, path, **parameters):
        status, body = get(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def _ask(self, query):
        return self.api("query", query=query)["result"]

    def query(self, query):
        """An instant query's samples."""
        return [Sample(row["metric"].get("__name__"), row["metric"], float(row["value"][1]))
                for row in self._ask(query)]

    def value(self, query):
        """The sum of an instant query's samples, or None if it has none."""
        samples = self.query(query)
        return sum(sample.value for sample in samples) if samples else None

    def history(self, selector, span="30m"):
        """Each series' stored samples, without stale markers: [(labels, [(seconds, value)])]."""
        return [(row["metric"], [(time, float(value)) for time, value in row["values"]])
                for row in self._ask(f"{selector}[{span}]")]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
