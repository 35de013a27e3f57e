"""Runs or parses the commands, configurations and queries of the manual, and follows its links.

What would change this machine or reach another is only parsed. Collectd's and Telegraf's
configurations are run by test_plugins.py, and the service's drop-ins by `make test-deb`.
"""

import configparser
import json
import os
import re
import subprocess
import time
import tomllib

import jsonschema
import pytest
import yaml
from harness import BUILD, REPO, free_port, server_program, wait_for, workload
from harness.agent import Agent, environment
from harness.host_agents import running
from harness.http import get
from harness.kubernetes import Node
from harness.markdown import Page, pages, words_of

pytestmark = pytest.mark.host_only

PROGRAM = BUILD / "cgmeter"
PAGES = pages()
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path.name)

LANGUAGES = {"", "text", "sh", "console", "yaml", "promql", "toml", "ini", "apache"}
OTHERS_KEYS = {"allowPrivilegeEscalation", "honor_labels"}
CHART = json.loads((REPO / "deploy/chart/values.schema.json").read_text())
CHART_DEFAULTS = yaml.safe_load((REPO / "deploy/chart/values.yaml").read_text())
MAKEFILES = "".join(path.read_text() for pattern in ("Makefile", "deploy/*.mk", "tests/**/*.mk")
                    for path in REPO.glob(pattern))
VERSION = re.search(r"^VERSION := (.*)", MAKEFILES, re.M)[1]
# Answers every `get`, and has the program parse what `exec` would run.
KUBECTL = f"""#!/bin/bash
[ "$1" = exec ] || exec echo some name
while [ "$1" != -- ]; do shift; done
exec "{PROGRAM}" "${{@:3}}" --help"""


def succeed(*command, env=None, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            env=environment(env), **options)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout


def put(values, path, value):
    """Sets a.b[0].c, as helm's --set does."""
    key, _, rest = path.partition(".")
    if key.endswith("[0]"):
        values[key[:-3]] = [put({}, rest, value) if rest else value]
    else:
        values[key] = put(dict(values.get(key) or {}), rest, value) if rest else value
    return values


def check_config(text):
    """`metrics` validates the file and starts nothing, so the hosts in it are not contacted."""
    succeed(PROGRAM, "metrics", "-c", "/dev/stdin", input=text)


def check_values(values):
    values = {**CHART_DEFAULTS, **values}
    jsonschema.validate(values, CHART)
    check_config(json.dumps(values["config"]))


def check_yaml(text, directory):
    values = yaml.safe_load(text)
    # The agent has those two keys as well.
    if values.keys() & CHART["properties"].keys() - {"profile", "spool"}:
        check_values(values)
    elif "rule_files" in values:
        (directory / "rules.yml").write_text(text.replace("/usr/share/cgmeter", f"{REPO}/deploy"))
        succeed(server_program("promtool"), "check", "config", directory / "rules.yml")
    elif "metadata" in values:
        presets = values["metadata"]["annotations"]["cgmeter/presets"].split(",")
        check_config(json.dumps({"counters": {"allowed_presets": presets}}))
    else:
        check_config(text)


def check_make(arguments):
    for word in arguments:
        if name := re.match(r"(\w+)=", word):
            assert re.search(rf"\$[({{]{name[1]}\b", MAKEFILES), f"make has no variable {name[1]}"
        elif not word.startswith("-"):
            assert re.search(rf"^{re.escape(word)}:", MAKEFILES, re.M), f"make has no target {word}"


def check_helm(arguments):
    values = dict(CHART_DEFAULTS)
    for flag, value in zip(arguments, arguments[1:]):
        if flag == "--set":
            path, text = value.split("=", 1)
            put(values, path, yaml.safe_load(text))
    check_values(values)


def check_command(line, directory):
    succeed("bash", "-n", "-c", line)
    words = words_of(line)
    for word in words:
        if re.match("(deploy|tests)/", word):
            assert (REPO / word.split("::")[0]).exists(), word
        assert set(re.findall(r"cgmeter[:_]([\d.]+)", word)) <= {VERSION}, word
    if words[:1] in (["cgmeter"], ["build/cgmeter"]):
        succeed(PROGRAM, *words[1:], "--help")
    elif words[:2] == ["kubectl", "cgmeter"]:
        (directory / "kubectl").write_text(KUBECTL)
        (directory / "kubectl").chmod(0o755)
        succeed(REPO / "deploy/kubectl-cgmeter", *words[2:], cwd=directory,
                env={"PATH": f"{directory}:{os.defpath}"})
    elif words[:1] == ["make"]:
        check_make(words[1:])
    elif words[:1] == ["helm"]:
        check_helm(words[1:])


@pytest.fixture(scope="module")
def metric_names():
    rows = re.findall(r"^\| `(\w+)` \| (\w+)", succeed(PROGRAM, "metrics"), re.M)
    return {name + suffix for name, kind in rows
            for suffix in ["", *["_bucket", "_sum", "_count"] * (kind == "histogram")]}


@each_page
def test_links_and_paths_lead_somewhere(page):
    for link in page.links:
        if not link.startswith("https://"):
            file, _, anchor = link.partition("#")
            target = page.path.parent / file if file else page.path
            assert target.exists() and (not anchor or anchor in Page(target).anchors), link
    for span in page.spans:
        if re.fullmatch(r"(bpf|collector|deploy|docs|proto|tests)/[\w./*-]*", span):
            assert list(REPO.glob(span)), span


@each_page
def test_commands_parse(page, tmp_path):
    inline = [span for span in page.spans if re.match("(sudo|cgmeter|make|kubectl|helm) ", span)]
    for line in {*page.command_lines(), *inline}:
        check_command(line, tmp_path)


@each_page
def test_configurations_are_valid(page, tmp_path):
    assert {language for language, _ in page.blocks} <= LANGUAGES, "no test reads such a block"
    for text in page.code("yaml"):
        check_yaml(text, tmp_path)
    for span in page.spans:
        if (setting := re.fullmatch(r"([\w.]+): (.+)", span)) and setting[1] not in OTHERS_KEYS:
            check_yaml(json.dumps(put({}, setting[1], yaml.safe_load(setting[2]))), tmp_path)
    for text in page.code("toml"):
        tomllib.loads(text)
    for text in page.code("ini"):
        configparser.ConfigParser().read_string(text)


@each_page
def test_the_metrics_exist(page, metric_names):
    for text in page.spans + page.code("promql"):
        for name, star in re.findall(r"\b((?:cgmeter_[a-z]|container_perf_)\w*)(\*?)", text):
            assert name in metric_names or star and any(
                known.startswith(name) for known in metric_names), name


def test_the_readme_lists_every_page():
    readme, *others = PAGES

    assert {f"docs/{page.path.name}" for page in others} <= set(readme.links)


def test_every_command_flag_chart_value_and_alert_is_named():
    summary = succeed(PROGRAM, "--help")
    commands = re.findall(r"^  ([a-z]+) ", summary, re.M)
    flags = {flag for command in commands
             for flag in re.findall(r"^  (--[\w-]+)", succeed(PROGRAM, command, "--help"), re.M)}
    alerts = re.findall(r"alert: (\w+)", (REPO / "deploy/prometheus/alerts.yaml").read_text())
    names = [*(f"cgmeter {command}" for command in commands), *flags - {"--help", "--version"},
             *(f"`{name}" for name in [*CHART_DEFAULTS, *alerts])]
    manual = "".join(page.text for page in PAGES)

    assert [name for name in names if name not in manual] == []


def test_prometheus_takes_the_queries(prometheus):
    for page in PAGES:
        for query in page.code("promql"):
            prometheus.query(query)


def test_the_messages_that_troubleshooting_quotes_are_the_programs():
    prose = re.sub("`.*?`", "", Page(REPO / "docs/troubleshooting.md").prose)
    messages, program = re.findall('"(.*?)"', prose), PROGRAM.read_bytes()

    assert messages and not [text for text in messages if text.encode() not in program]


def with_range_from(start, arguments):
    """The manual's times are not in the history of an agent that has just started."""
    times = {"--since": f"@{start:.3f}", "--until": "now"}
    return [times.get(flag, word) for flag, word in zip(["", *arguments], arguments)]


def test_the_blocks_of_cgmeter_commands_run(cgroups, tmp_path, request):
    """On units of the names that they use, with our own address and files, and for a short time."""
    node = Node(tmp_path / "root", cgroups)
    for unit in node.pod("shop", "db-0").start(), cgroups.named("web"), cgroups.named("db"):
        unit.spawn(workload("burn"), "-b", 1000, "-i", 20_000)
    others = [f"/{name}" for name in os.listdir(unit.dir.removesuffix(unit.path))
              if f"/{name}" != cgroups.path]
    agent = Agent(tmp_path, {"paths": node.config["paths"], "cgroups": {"exclude": others}})
    agent.command[0] = PROGRAM
    request.addfinalizer(agent.stop)
    agent.start()
    start = time.time()
    wait_for(lambda: agent.ask("stat", "--since", f"@{start:.3f}").returncode == 0, "a history")
    (tmp_path / "perf.json").write_text('{"core": {"events": ["page-faults"]}}')
    (tmp_path / "guest.kallsyms").write_text("ffffffff81000000 T start\n")

    lines = [words_of(line) for page in PAGES for line in page.command_lines()]
    for _, name, *arguments in (words for words in lines if words[:1] == ["cgmeter"]):
        command = [PROGRAM, name, *with_range_from(start, arguments), "-c", agent.config_file]
        if "--push" in arguments or name == "top":
            continue
        if name == "run":
            port = free_port()
            with running([*command, "--listen", port], tmp_path / "run.log", cwd=tmp_path) as run:
                wait_for(lambda: run.poll() is not None or get(port, "/readyz")[0] == 200)
            assert run.returncode == 0, (tmp_path / "run.log").read_text()
        else:
            is_live = not {"--since", "--input"} & set(arguments)
            takes_time = is_live and "--duration" in succeed(PROGRAM, name, "--help")
            succeed(*command, *["--duration", "100ms"] * takes_time, cwd=tmp_path)
