"""Debian's collectd, InfluxDB and node_exporter on loopback."""

import contextlib
import json
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from . import BUILD, PATIENCE, free_port, server_program, wait_for
from .agent import environment
from .exposition import Metrics
from .http import get

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# Everything that a cgroup's name can hold and a format may trip on. The kernel refuses a newline.
AWKWARD = 'a "b",c=d\\x2d\t\r\udcff é\\'
AWKWARD_LABEL = AWKWARD.replace("\udcff", "\ufffdff")


@contextlib.contextmanager
def running(command, log_file, **options):
    with open(log_file, "ab") as log, \
            subprocess.Popen([str(word) for word in command], env=environment(),
                             **{"stdout": log, "stderr": log, **options}) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


@contextlib.contextmanager
def collectd(directory, config):
    """Gives a function that reads what the csv plugin wrote: {(plugin, type): [(time, value)]}."""
    files = BUILD / "servers/usr"
    (directory / "collectd.conf").write_text(f"""
        Hostname "host"
        Interval 0.2
        BaseDir "{directory}"
        PluginDir "{files}/lib/collectd"
        TypesDB "{files}/share/collectd/types.db"
        LoadPlugin csv
        <Plugin csv>
          DataDir "{directory}/csv"
        </Plugin>
        {config}\n""")

    def values():
        found = {}
        for file in sorted(directory.glob("csv/host/*/*")):
            rows = [line.split(",") for line in file.read_text().split("\n")[1:-1]]
            found.setdefault((file.parent.name, file.name[:-len("-2000-01-01")]), []).extend(
                (float(time), float(value)) for time, value in rows)
        return found

    with running([server_program("collectd"), "-f", "-C", directory / "collectd.conf"],
                 directory / "collectd.log"):
        yield values


@contextlib.contextmanager
def node_exporter(program, directory, log_file):
    """Runs as nobody, and gives a function that scrapes it."""
    port = free_port()
    with running([*NOBODY, program, "--collector.disable-defaults", "--collector.textfile",
                  f"--collector.textfile.directory={directory}",
                  f"--web.listen-address=127.0.0.1:{port}"], log_file):
        wait_for(lambda: get(port, "/metrics")[0] == 200, "node_exporter to be ready")
        yield lambda: Metrics(get(port, "/metrics")[1])


@contextlib.contextmanager
def influxdb(directory):
    """Gives a function that stores lines and returns them: [(name, tags, milliseconds, value)]."""
    port = free_port()
    (directory / "influxdb.conf").write_text(f"""
        reporting-enabled = false
        bind-address = "127.0.0.1:{free_port()}"
        [meta]
        dir = "{directory}/meta"
        [data]
        dir = "{directory}/data"
        wal-dir = "{directory}/wal"
        [monitor]
        store-enabled = false
        [http]
        bind-address = "127.0.0.1:{port}"
        """)

    def post(path, body):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/{path}", body) as reply:
            return reply.read()

    def query(text):
        return json.loads(post("query?db=test&epoch=ms", urlencode({"q": text}).encode()))

    def store(lines):
        query("CREATE DATABASE test")
        post("write?db=test", lines)
        return [(series["name"], {key: text for key, text in series["tags"].items() if text}, *row)
                for series in query("SELECT value FROM /.*/ GROUP BY *")["results"][0]["series"]
                for row in series["values"]]

    with running([server_program("influxd"), "-config", directory / "influxdb.conf"],
                 directory / "influxdb.log"):
        wait_for(lambda: get(port, "/ping")[0] == 204, "InfluxDB to be ready")
        yield store
