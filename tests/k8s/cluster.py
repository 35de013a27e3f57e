"""A one-node Kubernetes: the control plane here on loopback, and the node in a guest.

The guest's network is the service network, and QEMU forwards two of its addresses to loopback: the
API server's and Prometheus's. It can reach nothing else. The node is named localhost, so that the
API server dials loopback for logs and exec.
"""

import contextlib
import functools
import json
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path

from harness import BUILD, REPO, free_port, workload

NODE = "localhost"
CHART = REPO / "deploy/chart"
PUSH_URL = "http://10.96.0.4:9090/api/v1/write"
TEST_IMAGE = "localhost/workloads:1"
PATIENCE = 300
# A pod's start under emulation, the node's boot before it, and a busy host.
START_PATIENCE = 1200
# Per-CPU kernel memory is set aside for each CPU that could be plugged in, as on a large node.
POSSIBLE_CPUS = 192


@functools.cache
def tools():
    """The directory of Kubernetes's programs."""
    return Path(subprocess.check_output([REPO / "tests/k8s/fetch.sh"], text=True).strip())


def run(*command, check=True, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            timeout=PATIENCE + 30, **options)
    assert not check or result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result


def isolated_environment(directory):
    """One in which kubectl and helm cannot find any other cluster."""
    return {"PATH": f"{tools()}/bin:{REPO}/deploy:{os.environ['PATH']}", "HOME": str(directory),
            "KUBECONFIG": f"{directory}/admin.conf"}


def build_test_images(directory):
    root = directory / "workloads"
    (root / "bin").mkdir(parents=True)
    for program in (shutil.which("busybox"), *map(workload, ("burn", "leaves", "pwriter"))):
        shutil.copy(program, root / "bin")
    (root / "usr").mkdir()
    (root / "usr/bin").symlink_to("../bin")
    for applet in ("sh", "sleep", "kill", "test", "touch", "nc", "dd"):
        (root / "bin" / applet).symlink_to("busybox")
    (directory / "pause").mkdir()
    shutil.copy(workload("pause"), directory / "pause")
    for name, program, files in (("workloads", "/bin/sh", root),
                                 ("pause", "/pause", directory / "pause")):
        run(REPO / "deploy/build-image.sh", directory / f"images/{name}.tar",
            f"localhost/{name}:1", program, files)
    shutil.copy(BUILD / "cgmeter-image.tar", directory / "images")


class Cluster:
    def __init__(self, directory, prometheus_port, driver):
        self.directory = Path(directory)
        self.out = self.directory / "node"
        self.env = isolated_environment(self.directory)
        self.prometheus_port, self.driver = prometheus_port, driver
        self.kubelet_port = free_port()
        self.processes = {}
        self.stack = contextlib.ExitStack()

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.env, **options)

    def helm(self, *arguments, **options):
        return run("helm", *arguments, env=self.env, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json").stdout)

    def apply(self, *objects):
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "-f", "-", input=json.dumps(items))

    def wait(self, condition, what, patience=PATIENCE):
        """Polls until condition() is true, and returns its value."""
        deadline = time.monotonic() + patience
        while not (value := condition()):
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} has ended:\n{self._log_of(name)}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}\n{self._describe()}"
            time.sleep(1)
        return value

    def on_node(self, script):
        """Runs a bash script in the guest and returns its output."""
        status = self.out / "job.status"
        status.unlink(missing_ok=True)
        (self.out / "job.new").write_text(script)
        (self.out / "job.new").rename(self.out / "job")
        code = self.wait(lambda: status.exists() and status.read_text(), "a script on the node")
        output = (self.out / "job.out").read_text()
        assert int(code) == 0, output
        return output

    def scrape_kubelet(self, path):
        """As Prometheus does. The kubelet has signed its certificate itself."""
        return self.kubectl("get", f"--raw={path}",
                            f"--server=https://127.0.0.1:{self.kubelet_port}",
                            "--kubeconfig=/dev/null", "--insecure-skip-tls-verify",
                            f"--client-certificate={self.directory}/tls.crt",
                            f"--client-key={self.directory}/tls.key").stdout

    def _log_of(self, name):
        return (self.directory / f"{name}.log").read_text(errors="replace")[-4000:]

    def _describe(self):
        """What a reader of a failed run wants to see first."""
        commands = (("get", "nodes,pods", "-A"),
                    ("get", "events", "-A", "--field-selector=type=Warning"),
                    ("logs", "-n", "cgmeter", "daemonset/cgmeter", "--tail=40"))
        return "\n".join(self.kubectl(*words, "--request-timeout=20s", check=False).stdout
                         for words in commands) + f"\nThe logs are in {self.directory}"

    def _start(self, name, *command, env=None):
        with (self.directory / f"{name}.log").open("wb") as log:
            process = subprocess.Popen([str(word) for word in command], env=env or self.env,
                                       stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.processes[name] = process
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate if name == "guest" else process.kill)

    def _write_credentials(self, api_port):
        """One throwaway key is the CA, the server's, the kubelet's client's and the tokens'."""
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj",
            "/O=system:masters/CN=test", "-addext", "subjectAltName=IP:127.0.0.1,IP:10.96.0.1",
            "-keyout", self.directory / "tls.key", "-out", self.directory / "tls.crt")
        shutil.copy(self.directory / "tls.crt", self.out)
        admin, node = secrets.token_hex(16), secrets.token_hex(16)
        (self.directory / "tokens.csv").write_text(
            f"{admin},admin,1,system:masters\n{node},system:node:{NODE},2,system:nodes\n")
        for file, server, token in ((self.directory / "admin.conf", f"127.0.0.1:{api_port}", admin),
                                    (self.out / "kubelet.conf", "10.96.0.1", node)):
            file.touch(0o600)
            file.write_text(json.dumps({
                "apiVersion": "v1", "kind": "Config", "current-context": "test",
                "clusters": [{"name": "test", "cluster": {
                    "server": f"https://{server}", "certificate-authority": "tls.crt"}}],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))

    def _start_guest(self, api_port):
        kubelet_port = self.kubelet_port
        nic = ("user,model=virtio-net-pci,restrict=on,ipv6=off,net=10.96.0.0/16,host=10.96.0.2,"
               "dns=10.96.0.3,dhcpstart=10.96.0.15,"
               f"hostfwd=tcp:127.0.0.1:{kubelet_port}-10.96.0.15:{kubelet_port},"
               f"guestfwd=tcp:10.96.0.1:443-cmd:busybox nc 127.0.0.1 {api_port},"
               f"guestfwd=tcp:10.96.0.4:9090-cmd:busybox nc 127.0.0.1 {self.prometheus_port}")
        # One CPU: with more, QEMU 7.2 can trip over a kernel that patches its own code, and on a
        # busy host they mostly wait for each other.
        self._start("guest", REPO / "tests/vm/amd64.sh", "--cpus", 1, "--memory", 3072,
                    "--timeout", 3600, "--disk", 64,
                    "--append", f"possible_cpus={POSSIBLE_CPUS}", "--module", "overlay",
                    "--module", "veth", "--share", tools(), "--out", self.out, "--nic", nic,
                    *(["--systemd"] if self.driver == "systemd" else []),
                    "--", "tests/k8s/node.sh", tools(), kubelet_port, env=os.environ)

    def _start_control_plane(self, api_port):
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        crt, key = self.directory / "tls.crt", self.directory / "tls.key"
        self._start("etcd", "etcd", f"--data-dir={self.directory}/etcd",
                    f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}",
                    f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                    f"--initial-cluster=default={peer}")
        self._start("apiserver", "kube-apiserver", f"--etcd-servers={etcd}",
                    "--bind-address=127.0.0.1", f"--secure-port={api_port}",
                    "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                    "--service-cluster-ip-range=10.96.0.0/24", f"--tls-cert-file={crt}",
                    f"--tls-private-key-file={key}", "--authorization-mode=Node,RBAC",
                    f"--token-auth-file={self.directory}/tokens.csv",
                    "--service-account-issuer=test", f"--service-account-key-file={key}",
                    f"--service-account-signing-key-file={key}",
                    "--kubelet-preferred-address-types=Hostname", "--allow-privileged",
                    f"--kubelet-client-certificate={crt}", f"--kubelet-client-key={key}")
        self.wait(lambda: self.kubectl("get", "--raw=/readyz", check=False).returncode == 0,
                  "the API server")
        common = (f"--kubeconfig={self.env['KUBECONFIG']}", "--secure-port=0",
                  "--leader-elect=false")
        self._start("controller-manager", "kube-controller-manager", *common,
                    f"--root-ca-file={crt}", f"--service-account-private-key-file={key}",
                    f"--flex-volume-plugin-dir={self.directory}/flex",
                    "--node-monitor-grace-period=10m")
        self._start("scheduler", "kube-scheduler", *common)

    def __enter__(self):
        """Returns when the API serves. The node joins a little later."""
        assert self.driver in ("cgroupfs", "systemd"), "DRIVER is cgroupfs or systemd"
        with self.stack:
            api_port = free_port()
            self.directory.chmod(0o700)
            self.out.mkdir()
            build_test_images(self.out)
            self._write_credentials(api_port)
            self._start_guest(api_port)
            self._start_control_plane(api_port)
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()
