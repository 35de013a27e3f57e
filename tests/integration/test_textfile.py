"""The textfile sink, read by Debian's node_exporter."""

import shutil
from pathlib import Path

import pytest
from harness import preloading, server_program, wait_for, workload
from harness.agent import cgmeter
from harness.exposition import Metrics
from harness.host_agents import AWKWARD, AWKWARD_LABEL, node_exporter

pytestmark = pytest.mark.host_only

COLLECTIONS = "cgmeter_agent_collections_total"
LOST = "cgmeter_agent_lost_total"
PROBLEM = "cgmeter_agent_problem"


def writing(file, **more):
    return {"textfile": str(file), "locks": False, "sched": False, "counters": False, **more}


def count_in(file):
    return Metrics(file.read_text()).total(COLLECTIONS) if file.exists() else 0


def test_node_exporter_serves_every_series_until_the_agent_stops(cgroups, start_agent, public):
    cgroups.make(AWKWARD).run(workload("burn"), "-c", 0.02)
    file = public / "cgmeter.prom"
    agent = start_agent({"textfile": str(file), "interval": "1h",
                         "cgroups": {"include": [f"{cgroups.path}/*"]}},
                        wrapper=["sh", "-c", 'umask 077 && exec "$@"', "sh"])
    wait_for(file.exists, "the file")

    def series(metrics):
        return {(name, frozenset((key, float(text) if key == "le" else text)
                                 for key, text in labels.items() if text)): value
                for name, labels, value in metrics.select()
                if name.startswith(("cgmeter_", "container_"))}

    program = shutil.copy(server_program("prometheus-node-exporter"), public)
    with node_exporter(program, public, public / "log") as scrape:
        served = scrape()
        assert served.value("node_textfile_scrape_error") == 0
        assert series(served) == series(agent.metrics())
        assert served.value("cgmeter_cpu_seconds_total", id=f"{cgroups.path}/{AWKWARD_LABEL}") > 0
        agent.stop()
        assert series(scrape()) == {}


def test_a_reader_never_sees_part_of_a_file(cgroups, start_agent, tmp_path):
    for _ in range(150):
        cgroups.container()
    file = tmp_path / "a.prom"
    start_agent(writing(file, interval="50ms"))
    wait_for(file.exists, "the file")
    texts = set()

    while len(texts) < 10:
        texts.add(file.read_text())
    for text in texts:
        assert len(text) > 2 * 65536 and text.endswith("\n")
        assert text.count(f'cgmeter_cpu_seconds_total{{id="{cgroups.path}/') == 150
        assert COLLECTIONS in text


def test_stats_charge_the_writing_thread_to_textfile(start_agent, tmp_path):
    agent = start_agent(writing(tmp_path / "a.prom", interval="50ms"), args=["--stats"])
    wait_for((tmp_path / "a.prom").exists, "the file")
    [thread] = [task for task in Path(f"/proc/{agent.process.pid}/task").iterdir()
                if (task / "comm").read_text() == "cgmeter-file\n"]

    def thread_cpu():
        return int((thread / "schedstat").read_text().split()[0]) / 1e9

    def charged():
        return agent.fresh().value("cgmeter_agent_cpu_seconds_total", source="textfile")

    first = charged()
    start = thread_cpu()
    wait_for(lambda: thread_cpu() > start + 0.003, "the thread to work")
    spent = thread_cpu() - start
    assert charged() - first >= spent


def test_a_disk_that_hangs_delays_neither_collections_nor_the_exit(start_agent, tmp_path):
    file, hang = tmp_path / "a.prom", tmp_path / "hang"
    agent = start_agent(writing(file), env=preloading("slow_disk", SLOW_DISK=hang))
    wait_for(file.exists, "the file")

    hang.touch()
    metrics = agent.wait(lambda metrics: metrics.select(PROBLEM, reason="slow_disk"), "a problem")
    assert metrics.value(LOST, source="textfile", reason="slow_disk") >= 3
    assert count_in(file) <= metrics.value(COLLECTIONS) - 3
    hang.unlink()
    wait_for(lambda: count_in(file) > metrics.value(COLLECTIONS), "the file to catch up")
    agent.wait(lambda metrics: not metrics.select(PROBLEM, source="textfile"), "its end")

    hang.touch()
    agent.wait(lambda metrics: metrics.select(PROBLEM, reason="slow_disk"), "a problem")
    agent.stop()
    assert "the disk does not answer" in agent.log


def test_a_file_that_cannot_be_renewed_goes_and_comes_back(start_agent, tmp_path):
    file, draft = tmp_path / "a.prom", tmp_path / "a.prom.tmp"
    agent = start_agent(writing(file))
    wait_for(file.exists, "the file")

    def block_the_draft():
        try:
            draft.mkdir()
        except FileExistsError:
            return False
        return True

    wait_for(block_the_draft)
    metrics = agent.wait(lambda metrics: metrics.select(PROBLEM, reason="write_failed"))
    assert metrics.value(LOST, source="textfile", reason="write_failed") > 0
    assert f"cannot write {file}: File exists" in agent.log and not file.exists()
    draft.rmdir()
    wait_for(file.exists, "the file")


def test_links_in_the_directory_are_replaced_and_not_followed(start_agent, tmp_path):
    file, other = tmp_path / "a.prom", tmp_path / "other"
    other.write_text("kept")
    file.symlink_to(other)
    (tmp_path / "a.prom.tmp").symlink_to(other)
    start_agent(writing(file))

    wait_for(lambda: not file.is_symlink(), "the file")
    assert count_in(file) > 0 and other.read_text() == "kept"


def test_a_reload_starts_moves_and_ends_the_file(start_agent, tmp_path):
    first, second = tmp_path / "a.prom", tmp_path / "b.prom"
    agent = start_agent(writing("off"))
    agent.reload(writing(first))
    wait_for(first.exists, "the file")
    agent.reload(writing(second))
    wait_for(second.exists, "the file")
    assert not first.exists()
    metrics = agent.reload(writing("off"))
    assert metrics.value("cgmeter_agent_source_up", source="textfile") == 0
    wait_for(lambda: not list(tmp_path.glob("*.prom*")), "the file to go")


def test_check_leaves_the_file_of_a_running_agent_alone(start_agent, tmp_path):
    file = tmp_path / "a.prom"
    agent = start_agent(writing(file, interval="1h"))
    wait_for(file.exists, "the file")
    before = file.stat().st_ino

    assert f"textfile    ok           {file}\n" in cgmeter("check", "-c", agent.config_file).stdout
    assert file.stat().st_ino == before


@pytest.mark.parametrize("name, status, text", [
    ("missing/a.prom", 1, "No such file or directory; make its directory"),
    ("folder.prom", 1, "Is a directory"),
    ("a.txt", 2, "ends in .prom"),
])
def test_a_wrong_path_stops_the_start(tmp_path, name, status, text):
    (tmp_path / "folder.prom").mkdir()
    result = cgmeter("run", "--listen", "off", "-c", "/dev/stdin",
                     input=f"textfile: {tmp_path}/{name}")

    assert result.returncode == status
    assert text in result.stderr
