import os

import pytest
from harness import BUILD, REPO
from harness.host_agents import running
from harness.markdown import Page


@pytest.fixture(scope="session")
def debs():
    return {architecture: BUILD / f"cgmeter_{os.environ['VERSION']}_{architecture}.deb"
            for architecture in ("amd64", "arm64")}


@pytest.fixture(scope="session")
def guest(debs, tmp_path_factory):
    """The process that runs guest.sh, and the directory that it shares."""
    out = tmp_path_factory.mktemp("guest")
    for number, text in enumerate(Page(REPO / "docs/install.md").code("ini")):
        (out / f"{number}.conf").write_text(text)
    with running([REPO / "tests/vm/amd64.sh", "--systemd", "--cpus", 1, "--timeout", 400,
                  "--module", "overlay", "--out", out, "--", "tests/package/guest.sh",
                  debs["amd64"]], out / "guest.log") as process:
        yield process, out


@pytest.fixture(scope="session", autouse=True)
def boot_early(request):
    """The guest takes as long as all other tests, so it runs beside them."""
    if any("guest" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("guest")
