"""The image in the place of cAdvisor's, as the usual Compose service runs it. Needs a guest."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import BUILD, IN_GUEST, wait_for, workload
from harness.exposition import Metrics
from harness.http import get

assert IN_GUEST
MIB = 1 << 20
MOUNTS = ["/:/rootfs:ro", "/var/run:/var/run:ro", "/sys:/sys:ro",
          "/var/lib/docker/:/var/lib/docker:ro"]
PODMAN = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime=runc",
          "--storage-driver=vfs", f"--conmon={shutil.which('conmon')}"]


def run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def import_cgmeter():
    """Docker 20.10 cannot load an OCI archive, so it gets the layer and the settings."""
    with tarfile.open(BUILD / "cgmeter-cadvisor-image.tar") as archive:
        def blob(entry):
            return archive.extractfile("./blobs/" + entry["digest"].replace(":", "/"))

        manifest = json.load(blob(json.load(archive.extractfile("./index.json"))["manifests"][0]))
        config = json.load(blob(manifest["config"]))["config"]
        Path("/tmp/layer").write_bytes(blob(manifest["layers"][0]).read())
    run("docker", "import", "-c", f"ENTRYPOINT {json.dumps(config['Entrypoint'])}",
        "-c", f"CMD {json.dumps(config['Cmd'])}",
        *(f"--change=ENV {each}" for each in config["Env"]), "/tmp/layer", "cgmeter")


@pytest.fixture(scope="module", autouse=True)
def daemon():
    Path("/var/lib/docker").mkdir()
    Path("/etc/resolv.conf").touch()
    Path("/etc/hostname").write_text("docker-host\n")
    Path("/etc/containers").mkdir()
    Path("/etc/containers/policy.json").write_text(
        '{"default":[{"type":"insecureAcceptAnything"}]}')
    run("mkfs.ext4", "-q", "/dev/vda")
    run("mount", "/dev/vda", "/var/lib/docker")
    with tarfile.open("/tmp/workloads.tar", "w") as archive:
        for program in shutil.which("busybox"), workload("burn"):
            archive.add(Path(program).resolve(), Path(program).name)
    with open("/tmp/dockerd.log", "w") as log, \
            subprocess.Popen(["dockerd", "--iptables=false", "--ip-forward=false"],
                             stdout=log, stderr=log) as process:
        try:
            wait_for(lambda: "API listen" in Path(log.name).read_text(), Path(log.name).read_text)
            run("docker", "import", "/tmp/workloads.tar", "workloads:1")
            import_cgmeter()
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def wait():
    """The service has no `command`, and no PID or cgroup namespace of the host."""
    run("docker", "run", "-d", "--name=cadvisor", "--privileged", "-p", "127.0.0.1:8080:8080",
        *(f"--volume={mount}" for mount in MOUNTS), "cgmeter")

    def wait_for_sample(name, /, **labels):
        def scrape():
            metrics = Metrics(get(8080, "/metrics")[1])
            return metrics if metrics.value(name, **labels) else None
        return wait_for(scrape, lambda: f"{name} {labels}\n" + subprocess.getoutput(
            "docker logs cadvisor"))
    return wait_for_sample


def test_a_compose_container_has_its_names_limits_traffic_and_layer(wait):
    script = ("/busybox dd if=/dev/zero of=/file bs=1M count=20 conv=fsync;"
              "/busybox ping -c 5 -i 0.1 -s 958 172.17.0.1; exec /burn -w -m 32")
    run("docker", "run", "-di", "--name=web", "--memory=128m", "--cpus=0.5",
        "--label=com.docker.compose.project=shop", "workloads:1", "/busybox", "sh", "-c", script)
    run("docker", "run", "-di", "--name=on-host", "--network=host", "workloads:1", "/burn", "-w")
    wait_for(lambda: "ready" in run("docker", "logs", "web"), "the workload")
    wait("container_last_seen", name="on-host")
    wait_for(lambda: wait("container_fs_usage_bytes", name="web").value(
        "container_fs_usage_bytes", name="web") >= 20 * MIB, "a walk of its layer")
    metrics = wait("container_network_transmit_bytes_total", name="web")

    def of(name, **labels):
        return metrics.value(f"container_{name}", name="web", image="workloads:1",
                             container_label_com_docker_compose_project="shop", **labels)

    assert (of("spec_memory_limit_bytes"), of("spec_cpu_quota")) == (128 * MIB, 50_000)
    assert 32 * MIB <= of("memory_working_set_bytes") <= of("memory_usage_bytes") - 15 * MIB
    assert 5000 <= of("network_transmit_bytes_total", interface="eth0") <= 7000
    assert of("fs_usage_bytes", device="/dev/vda") < 21 * MIB
    assert of("fs_writes_bytes_total", device="/dev/vda") >= 20 * MIB
    assert metrics.value("container_fs_limit_bytes", id="/", device="/dev/vda") > 1800 * MIB
    assert not metrics.select("container_network_receive_bytes_total", name="on-host")
    assert metrics.value("machine_cpu_cores", node="docker-host") == 1
    assert not metrics.select("cgmeter_agent_problem", source="cadvisor")


def test_a_container_that_dies_of_an_oom_kill_is_counted(wait):
    wait("machine_cpu_cores")
    killed = subprocess.run(["docker", "run", "--name=greedy", "--memory=16m", "--network=none",
                             "workloads:1", "/burn", "-m", "256", "-c", "0"])

    assert killed.returncode == 137
    assert wait("container_oom_events_total", name="greedy").value(
        "container_oom_events_total", name="greedy") == 1


def test_a_podman_container_has_its_name_and_image(wait):
    run(*PODMAN, "import", "/tmp/workloads.tar", "workloads:2")
    run(*PODMAN, "run", "-di", "--name=other", "--network=none", "--memory=64m", "workloads:2",
        "/burn", "-w", "-m", "8")
    [sample] = wait("container_memory_rss", name="other").select(
        "container_spec_memory_limit_bytes", name="other")

    assert sample.value == 64 * MIB and sample.labels["image"].endswith("workloads:2")
    answer = run("docker", "exec", "cadvisor", "cgmeter", "why", sample.labels["id"], "--duration",
                 "1s", "--format", "json")
    assert json.loads(answer)["unit"] == "other"
