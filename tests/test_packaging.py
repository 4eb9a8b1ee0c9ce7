import subprocess
import sys
import zipfile

from tests.support.services import ROOT


def test_the_wheel_is_one_package_that_runs_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"phasorwatch"}
        wheel.extractall(tmp_path)
    code = "import phasorwatch.consumers.loop as loop, phasorwatch as p\n"
    code += "print(loop.__file__, *p.classify_sags([[.5, 1, 1]]))"
    path, answer = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert (path.startswith(str(tmp_path)), answer) == (True, "SLG")
