"""Debian's VictoriaMetrics on loopback."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlencode

from . import PATIENCE, free_port, server_program, wait_for
from .http import get


class VictoriaMetrics:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.write_url = f"http://127.0.0.1:{self.port}/api/v1/write"
        self.process = None

    def __enter__(self):
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [server_program("victoria-metrics"), f"-storageDataPath={self.directory}/data",
                 f"-httpListenAddr=127.0.0.1:{self.port}", "-dedup.minScrapeInterval=1ms",
                 "-search.latencyOffset=0s", "-search.disableCache"], stderr=log)
        wait_for(lambda: get(self.port, "/health")[0] == 200, "VictoriaMetrics to be ready")
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def history(self, selector):
        """As Prometheus.history(), but a stale marker is there, as NaN."""
        assert get(self.port, "/internal/force_flush")[0] == 200
        status, body = get(self.port, "/api/v1/export?" + urlencode({"match[]": selector}))
        assert status == 200, body
        rows = map(json.loads, body.splitlines())
        return [(row["metric"], [(ms / 1000, float("nan" if value is None else value))
                                 for ms, value in zip(row["timestamps"], row["values"])])
                for row in rows]
