import os
import shutil
import subprocess
import sys
import zipfile

from tests.support.services import ROOT, recordings


def test_the_wheel_is_one_package_that_runs_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"phasorwatch"}
        wheel.extractall(tmp_path)
    code = "import phasorwatch.consumers.loop as loop, phasorwatch as p\n"
    code += "print(loop.__file__, *p.classify_sags([[.5, 1, 1]]))"
    path, answer = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert (path.startswith(str(tmp_path)), answer) == (True, "SLG")


def test_it_runs_where_nothing_can_be_written(tmp_path):
    """Permissions do not bind root, so every place for a cache is taken by a file."""
    shutil.copytree(ROOT / "src/phasorwatch", tmp_path / "phasorwatch", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-m", "phasorwatch", "analyze", min(recordings("pmu/lbnl").glob("2*"))]
    assert "Events: 1 sag" in subprocess.check_output(command, cwd=tmp_path, env=nowhere, text=True)
    assert not list(tmp_path.rglob("*.nbi"))
