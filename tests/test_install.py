"""Installs the package outside the checkout, in each way that users do."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT, http, outside, scrape, wait_until

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


def run(*command, cwd=None):
    subprocess.run(command, check=True, cwd=cwd)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A git repository of the working tree, its sdist, and a TensorFlow to install to."""
    folder = tmp_path_factory.mktemp("install")
    unwanted = shutil.ignore_patterns(".*", "build", "dist", "*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", ignore=unwanted)
    git = [outside("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "The working tree"]):
        run(*git, *arguments, cwd=folder / "source")
    run(outside("uv"), "build", "-q", "--sdist", "--out-dir", folder / "dist", folder / "source")
    run(sys.executable, "-m", "venv", folder / "env")
    run(
        "uv",
        "pip",
        "install",
        "-q",
        "--compile-bytecode",
        "--python",
        folder / "env",
        "tensorflow-cpu==2.22.*",
        "numpy<2.6",
    )
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Made as the Dockerfile's first stage makes it, so that no Docker engine is needed."""
    folder = tmp_path_factory.mktemp("image")
    _, first, second = (ROOT / "deploy/Dockerfile").read_text().split("\nFROM ")
    sent = re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text())
    built = shutil.ignore_patterns("*.so", "__pycache__")
    (folder / "source").mkdir()
    for *names, target in map(str.split, re.findall(r"(?m)^COPY (.+)", first)):
        for name in names:
            assert name in sent
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, f"{folder}{target}", ignore=built)
            else:
                shutil.copy(ROOT / name, f"{folder}{target}")
    [command] = re.findall(r"(?m)^RUN (.+)", first)
    run(*command.replace(" /", f" {folder}/").split())
    [taken] = re.findall(r"--from=build /(\S+)", second)
    [made] = (folder / taken).iterdir()
    return made


def test_the_wheel_is_for_manylinux_and_holds_the_whole_package(wheel):
    assert "-abi3-manylinux_" in wheel.name
    needed = {
        str(path.relative_to(ROOT))
        for path in ROOT.glob("tfmetrics/**/*.*")
        if path.suffix not in (".pyc", ".c", ".cc", ".h")
    }
    assert sum(name.endswith(".so") for name in needed) >= 2
    assert needed - set(zipfile.ZipFile(wheel).namelist()) == set()


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_installed_demo_serves(work, wheel, launch, monkeypatch, source):
    sources = {"wheel": wheel, "sdist": next(work.glob("dist/*.tar.gz"))}
    if source == "wheel":
        monkeypatch.setenv("PATH", str(work / "env/bin"))  # which has no compiler
    pip = [work / "env/bin/python", "-m", "pip", "-q"]
    run(*pip, "uninstall", "--yes", "tfmetrics")
    run(*pip, "install", sources.get(source, f"git+file://{work}/source"))
    demo = launch(work / "env/bin/tfmetrics", "demo", "--port", "0")
    wait_until(lambda: scrape(demo.url).get("tensorflow_data_bytes_read_total{name=TFRecord}"), 120)
    assert "api/status" in http.get(demo.url.removesuffix("metrics")).text
    demo.process.terminate()
    demo.succeeds()
    assert launch(work / "env/bin/tfmetrics", "run", "--port=0", "-m", "this").succeeds().url


@pytest.mark.parametrize(("version", "oldest"), [("3.11", "cp310"), ("3.13", "cp313")])
def test_a_wheel_claims_no_python_on_which_it_would_fail(work, tmp_path, version, oldest):
    outside(f"python{version}")
    [sdist] = work.glob("dist/*.tar.gz")
    run("uv", "build", "-q", "--wheel", "--python", version, "--out-dir", tmp_path, sdist)
    [built] = tmp_path.glob("*.whl")
    assert f"-{oldest}-abi3-" in built.name


def test_a_free_threaded_python_is_told_why_it_cannot_install_or_import(work, launch):
    python = outside("python3.13t")
    install = launch("uv", "build", "--python", python, "--out-dir", "dist", work / "source")
    imports = launch(python, "-c", "import tfmetrics", env={"PYTHONPATH": str(ROOT)})
    for attempt in (install, imports):
        assert attempt.wait() > 0
        assert "tfmetrics does not work on a free-threaded Python" in attempt.stderr
