"""`top` in a terminal, as a person uses it."""

import re
import tempfile
import time

import pytest
from harness import wait_for
from harness.past import Rivals, epoch, quiet_moment
from harness.terminal import Terminal

pytestmark = pytest.mark.host_only

PAUSED = r"paused at \S+ (\S+) to (?:\S+ )?(\d\d:\d\d:\d\d) "
BLAMED, CALM = r"^victim .* hog$", r"^victim [^a-z]*$"


def near(seconds):
    """A pattern for that time of day. On a starved machine a frame may end a second off."""
    times = (time.strftime("%H:%M:%S", time.gmtime(seconds + off)) for off in (-1, 0, 1))
    return f"(?:{'|'.join(times)})"


def step_until(top, key, pattern):
    """Looks at each step on the way."""
    while not re.search(pattern, screen := top.shows("units").string, re.M):
        top.press(key)
        wait_for(lambda: top.shows("units").string != screen, f"a step from\n{screen}")


def test_the_live_table(cgroups, start_agent, tmp_path):
    Rivals(cgroups).start()
    cgroups.named("bad\x1b[2J\x07")
    agent = start_agent()
    with Terminal(tmp_path, "--listen", agent.listen, "--filter", cgroups.path, "--delay", "200ms",
                  environment=["NO_COLOR="]) as top:
        screen = top.shows(r"^hog +\d.*\nvictim +\d.*[▁-█]{4} hog\nbad\\x1b\[2J\\x07 ").string
        assert re.search(r"^UNIT +CPU +IPC +MISS/s +CPUWAIT +LOCKWAIT +TREND +TOP CULPRIT$",
                         screen, re.M)
        top.shows(r"\x1b\[31m", "-e")

        top.press("s", "s", "s")
        top.shows(r"by CPUWAIT.*\n.*\nvictim .*\nhog ")
        top.press("r")
        top.shows(r"reversed.*\n.*\nbad.*\nhog .*\nvictim ")
        top.press("End", "Enter")
        top.shows(r"^victim waits for a CPU because of neighbour hog\.(.|\n)*███")
        top.press("Left")
        top.press("/", "Escape")
        top.shows(r"^\d+ units, by CPUWAIT reversed; (?!filter)")
        top.press("/", "runc-VICT", "Enter")
        top.shows(r"^\d+ units.*\n.*\n(victim .*\n)+\n")

        top.run("resize-window", "-x", "150", "-y", "10")
        top.shows(r"^UNIT {40,}CPU(.*\n){8}Enter why")
        top.run("resize-window", "-x", "10", "-y", "2")
        top.shows(r"\A\d+ units")
        top.run("resize-window", "-x", "80", "-y", "24")
        top.quit()


def test_by_itself_without_colour_and_without_a_history(cgroups, tmp_path):
    Rivals(cgroups).start()
    config = tmp_path / "config.yaml"
    config.write_text("{listen: off, history: false}")
    with Terminal(tmp_path, "-c", config, "--filter", cgroups.path, "--delay", "200ms",
                  environment=["NO_COLOR=1"]) as top:
        screen = top.shows(r"^(\x1b\[[\d;]*m)*victim .*[▁-█]{4} (\x1b\[[\d;]*m)*hog", "-e").string
        assert not re.search(r"\x1b\[(\d+;)*3[0-8]m", screen)
        top.press(*"[" * 700)
        top.shows(f"{PAUSED}(.|\n)*^victim (.|\n)*^Cannot step: no history")
        top.press("Space")
        top.shows(r"by CPU; (?!paused)")
        top.press("C-c")
        top.shows("exit status 0")


def test_keys_work_while_the_agent_hangs_and_after_it_has_gone(cgroups, start_agent, tmp_path):
    cgroups.named("calm")
    agent = start_agent()
    with Terminal(tmp_path, "--listen", agent.listen, "--filter", cgroups.path,
                  "--delay", "200ms") as top:
        top.shows("^calm ")
        agent.stop()
        top.shows(f"^calm (.|\n)*^No refresh for \\d+ s: no agent answers at {agent.listen}")
        cgroups.named("later")
        agent.start()
        top.shows(r"^later (.|\n)*\n\nEnter why")

        with agent.suspended():
            top.shows("waiting for the agent")
            top.press("s")
            top.shows("by IPC")
            top.quit()


def test_stepping_through_the_past(cgroups, start_agent, tmp_path):
    """A fight from `began` on, then calm, a gap and calm again."""
    rivals, agent = Rivals(cgroups), start_agent()
    burners = rivals.start()
    began = quiet_moment(agent)
    quiet_moment(agent)
    for burner in burners:
        burner.kill()
    quiet_moment(agent)
    quiet_moment(agent)
    agent.stop()
    stopped = time.time()
    wait_for(lambda: time.time() > stopped + 2.5)
    agent.start()
    last = quiet_moment(agent)
    file, ours = tmp_path / "incident.cgm", ("--filter", cgroups.path, "--sort", "cpu-wait")
    span = "--since", epoch(began), "--until", epoch(last)
    assert agent.ask("record", *span, "--output", file).returncode == 0

    with Terminal(tmp_path, "--listen", agent.listen, *ours) as top:
        top.shows(CALM)
        top.press("Space")
        paused = top.shows(PAUSED).group()
        quiet_moment(agent)
        top.shows(paused)
        step_until(top, "[", BLAMED)
        step_until(top, "]", "Space pause")
        top.quit()

    for source in ("--listen", agent.listen, *span), ("--input", file):
        with Terminal(tmp_path, *source, *ours, "--delay", "1s") as top:
            top.shows(f"all of .*{near(began)} to .*{near(last)} UTC(.|\n)*{BLAMED}")
            top.press("]")
            top.shows(f"paused at .*{near(began)} to .*{near(began + 1)} (.|\n)*{BLAMED}")
            top.press("Enter")
            top.shows("^victim waited for a CPU because of neighbour hog")
            top.press("Enter", "]", "]")
            top.shows(f"paused at .*{near(began + 2)} to ")
            step_until(top, "]", CALM)
            step_until(top, "]", "^Skipped a gap: ")
            top.press("Space", "[")
            top.shows(f"paused at .*{near(last - 1)} to .*{near(last)} ")
            top.press("+")
            top.shows(rf"paused at .* to .*{near(last)} (.|\n)*\+ - 10s")
            top.press("Space")
            top.shows("all of ")
            top.quit()


def test_a_past_range_has_the_trend_of_latency(cgroups, start_agent, tmp_path):
    agent = start_agent()
    with tempfile.NamedTemporaryFile(dir="/var/tmp", prefix="cgmeter-test-") as file:
        writer = cgroups.named("writer").spawn(
            "sh", "-c", f"while dd if=/dev/zero of={file.name} bs=4k count=1 oflag=direct "
            "conv=nocreat,notrunc status=none; do sleep 0.05; done")
        span = "--since", epoch(quiet_moment(agent)), "--until", epoch(quiet_moment(agent))
        writer.kill()
        writer.wait()
    with Terminal(tmp_path, "--listen", agent.listen, *span, "--filter", cgroups.path,
                  "--sort", "latency") as top:
        top.shows(r"all of (.|\n)*^writer .*[▁-█]{2}")
        top.quit()
