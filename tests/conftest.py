import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from mood_pkg.corpora.synthetic.recola import write_recola
from mood_pkg.corpora.synthetic.write import write_affectnet, write_affwild2
from tests.helpers import BIN, ROOT, Study, install, run

# As in a job. Threads only wait for each other on the tests' tiny tensors.
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--drill", action="store_true", help="run the whole fault drill")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--drill"):
        items[:] = [item for item in items if not item.get_closest_marker("drill")]


def need(found, what):
    """Skip for a missing part, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("MOOD_TEST_STRICT") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(scope="session")
def media():
    folder = Path(os.environ.get("MOOD_TEST_MEDIA", "/nonexistent")).absolute()
    need((folder / "grid").is_dir(), "the real recordings: set MOOD_TEST_MEDIA")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOOD_FACE_MODEL", str(folder / "yunet/face_detection_yunet_2023mar.onnx"))
        yield folder


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """Small synthetic corpora, enough to run every stage but not to learn from."""
    folder = tmp_path_factory.mktemp("corpora")
    write_affwild2(folder / "Aff-Wild2", train=14, test=4, frames=60)
    write_affectnet(folder / "AffectNet", train=96, test=32)
    return folder


@pytest.fixture(scope="session")
def recola(tmp_path_factory):
    write_recola(folder := tmp_path_factory.mktemp("recola") / "RECOLA", subjects=12, seconds=6)
    return folder


@pytest.fixture(scope="session")
def finished(corpora, tmp_path_factory):
    """A small study with every kind of mood job, run by Snakemake from the checkout."""
    folder = tmp_path_factory.mktemp("finished") / "a study's $folder"
    shutil.copytree(corpora, folder / "corpora")
    sweep = {
        "tables": ["models", "delta_gt", "length", "distillation"],
        "t": [20],
        "temperature": [3],
        "alpha": [0.05],
    }
    study = Study.small(folder, Path("corpora"), sweep=sweep)
    study.printed = run(
        BIN / "snakemake", "-d", folder, "--profile", "profiles/local", cwd=ROOT
    ).text
    return study


@pytest.fixture
def study(finished, tmp_path):
    """A copy of the finished study, for a test to change."""
    return finished.copy(tmp_path / "study")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo, run once from an installed wheel, with no model at hand."""
    folder = tmp_path_factory.mktemp("demo")
    study, offline = Study(folder / "demo"), {"MOOD_FACE_MODEL": "", "HF_HUB_OFFLINE": "1"}
    study.printed = run(
        install(folder / "env", "wheel"), "demo", study.folder, env=offline, cwd=folder
    ).stdout
    return study


@pytest.fixture(scope="session")
def slurm():
    """The environment of a one-node cluster that these tests start. They use no other."""
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    parts = all(shutil.which(name, path=path) for name in ("slurmctld", "slurmdbd", "mariadbd"))
    need(parts and os.geteuid() == 0, "root and SLURM's packages; see tests/one-node-slurm")
    script = ROOT / "tests/one-node-slurm"
    exports = subprocess.run(
        [script, "start"], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    folder = exports.split("ONE_NODE_SLURM_DIR=")[1].split()[0]
    yield {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": f"{folder}/bin:{os.environ['PATH']}"}
    subprocess.run([script, "stop", folder], check=True)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Opens a file, and fails the test on any error, dialog, request or sideways overflow."""
    trouble = []

    def opened(path, width=1200):
        page = browser.new_page(viewport={"width": width, "height": 900})
        own = ("data:", path.as_uri())
        page.on("console", lambda m: m.type in ("error", "warning") and trouble.append(m.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(own) or trouble.append(r.url))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield opened
    assert not trouble
