"""Stand-ins for a Kubernetes node: the kubelet's files, and an API server that can be made to fail.

The pods are cut from one that a real API server sent.
"""

import copy
import json
import queue
import secrets
import ssl
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from . import REPO, free_port

SECRET = "hunter2-in-the-environment"
_CAPTURED = json.loads((REPO / "tests/data/kubernetes/pod.json").read_text())


class Pod:
    """A pod's cgroups, links and API object. Nothing of it exists until it is asked for."""

    def __init__(self, node, namespace, name, labels=None, containers=("main",)):
        self.node, self.namespace, self.name = node, namespace, name
        self.uid = str(uuid.uuid4())
        self.ids = {name: secrets.token_hex(32) for name in ("POD", *containers)}
        self.object = copy.deepcopy(_CAPTURED)
        self.metadata = self.object["metadata"]
        self.metadata.update(namespace=namespace, name=name, uid=self.uid, labels=labels or {},
                             annotations={"last-applied-configuration": SECRET})
        self.object["spec"]["containers"] = [
            {"name": name, "image": f"localhost/{name}:1", "env": [{"name": "A", "value": SECRET}]}
            for name in containers]
        self.object["status"]["containerStatuses"] = []

    def cgroup(self, container="main", below="", **options):
        """POD is the sandbox. `below` is the kubelet's cgroup root, with a slash at its end."""
        return self.node.cgroups.make(
            f"{below}kubepods/besteffort/pod{self.uid}/{self.ids[container]}", **options)

    def link(self, container="main"):
        name = f"{self.name}_{self.namespace}_{container}-{self.ids[container]}.log"
        link = self.node.links / name
        link.symlink_to(f"/var/log/pods/{self.namespace}_{self.name}_{self.uid}/{container}/0.log")
        return link

    def start(self, container="main"):
        """As the kubelet does it: the link comes after the cgroup."""
        cgroup = self.cgroup(container)
        self.link(container)
        return cgroup

    def report_started(self, container="main"):
        self.object["status"]["containerStatuses"].append(
            {"name": container, "containerID": f"containerd://{self.ids[container]}"})
        return self


class Node:
    """A root directory for the agent's paths.root, and cgroups."""

    def __init__(self, root, cgroups):
        self.root, self.cgroups = root, cgroups
        self.links = root / "var/log/containers"
        self.links.mkdir(parents=True)
        self.config = {"paths": {"root": str(root)}, "locks": False, "sched": False,
                       "counters": False}

    def pod(self, *arguments, **options):
        return Pod(self, *arguments, **options)

    def write(self, path, value):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(value))

    def docker_container(self, name, labels=None, controllers=()):
        container_id = secrets.token_hex(32)
        self.write(f"var/lib/docker/containers/{container_id}/config.v2.json",
                   {"Name": f"/{name}", "Config": {"Image": "nginx:1", "Labels": labels or {}}})
        return self.cgroups.make(f"docker-{container_id}.scope", controllers)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b""):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        api, query = self.server.api, dict(parse_qsl(urlsplit(self.path).query))
        events = api.events
        api.requests.append(query)
        if self.headers["Authorization"] != f"Bearer {api.token}":
            self.answer(401)
        elif fault := api.fault or ("watch" in query and api.watch_fault):
            self.answer(*fault)
        elif "watch" in query:
            self.answer(200)
            while (event := events.get()) is not None:
                self.wfile.write(json.dumps(event).encode() + b"\n")
        else:
            self.answer(200, json.dumps(api.page(int(query.get("continue", "=0")[1:]))).encode())


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """The agent hangs up on purpose."""


class ApiServer:
    """Serves `pods` over TLS on loopback. While set, a fault (status, body) is the answer."""

    def __init__(self, directory):
        directory.mkdir()
        self.port = free_port()
        self.token_file, self.certificate = directory / "token", directory / "tls.crt"
        self.key = directory / "tls.key"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=a",
                        "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", self.key,
                        "-out", self.certificate], check=True, capture_output=True)
        self.config = {"api_url": f"https://127.0.0.1:{self.port}",
                       "ca_file": str(self.certificate), "token_file": str(self.token_file)}
        self.pods, self.requests, self.events = [], [], queue.Queue()
        self.version, self.page_size, self.server = 100, None, None
        self.fault = self.watch_fault = None
        self.rotate_token()

    def rotate_token(self):
        self.token = secrets.token_hex(8)
        self.token_file.write_text(self.token)

    def page(self, start):
        end = start + (self.page_size or len(self.pods))
        more = {"continue": f"={end}"} if end < len(self.pods) else {}
        return {"kind": "PodList", "metadata": {"resourceVersion": str(self.version), **more},
                "items": [pod.object for pod in self.pods[start:end]]}

    def send(self, kind, pod=None):
        self.version += 1
        body = copy.deepcopy(pod.object) if pod else {"metadata": {}}
        body["metadata"]["resourceVersion"] = str(self.version)
        self.events.put({"type": kind, "object": body})

    def end_watch(self, code=None):
        events, self.events = self.events, queue.Queue()
        if code:
            events.put({"type": "ERROR",
                        "object": {"kind": "Status", "status": "Failure", "code": code}})
        events.put(None)

    def watches(self):
        return [query for query in self.requests if "watch" in query]

    def start(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        self.server = _Server(("127.0.0.1", self.port), _Handler)
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.server.api = self
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None
            self.end_watch()
