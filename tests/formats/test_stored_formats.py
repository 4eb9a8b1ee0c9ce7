"""What a release has stored must open in every later one. Never make the files of a format again: add a folder.

Format 1 is a simulated IEEE 9 run, stopped 0.2 s into a fault, with a blown fuse and a dropout open as well.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import phasorwatch
from phasorwatch.consumers.group import records
from phasorwatch.consumers.queries import Filter, read_event, read_events
from phasorwatch.consumers.store import Store
from phasorwatch.consumers.watch import Watch
from phasorwatch.stream import codec

FIRST = Path(__file__).parent / "1"


def test_a_store_resumes_in_the_middle_of_its_events(tmp_path):
    shutil.copy(FIRST / "phasorwatch.sqlite", tmp_path)
    with closing(Store(tmp_path, 1e6, 1e6)) as store:
        monitor = Watch(phasorwatch.Monitor(), print, store.checkpoints()["grid"]).monitor
        stored = list(read_events(tmp_path, Filter()))
        assert len(codec.decode(read_event(tmp_path, stored[0]["id"])[1]).layout.buses) == 9
    assert [event["ongoing"] for event in stored] == [False, True, True, True]
    completed = sorted(monitor.process(codec.decode((FIRST / "block").read_bytes())), key=lambda event: event.offset_s)
    assert [event.id for event in completed] == [event["id"] for event in stored[1:]]
    assert [(event.kind, event.bus) for event in completed] == [
        ("measurement_error", "7"),
        ("data_gap", "3"),
        ("sag", "9"),
    ]
    assert (completed[2].fault_type, monitor.frames, monitor.analysis.failures) == ("SLG", 1440, {})
    assert monitor.summary()["clustering"]["stage"] == "settled"


def test_a_baseline_a_model_and_a_map_load():
    assert phasorwatch.load_baseline(FIRST / "baseline").likelihood("1", 0.5) == pytest.approx(1 / 1390, rel=0.02)
    assert phasorwatch.classify_sags([[0.5, 0.5, 1]], phasorwatch.load_model(FIRST / "model.json")).tolist() == ["LL"]
    assert phasorwatch.ChannelMap.load(FIRST / "map.toml").nominal_kv == {"North": 230}


def test_the_records_of_a_group_are_read():
    stored = json.loads((FIRST / "event-record.json").read_text())
    headers = [(name, value.encode()) for name, value in stored["headers"].items()]
    assert records.read_event(SimpleNamespace(value=stored["value"], headers=headers)).event["phases"] == "BC"
    latest = {
        b'[1,"position","t/x/3"]': b"17",
        b'[1,"chunks","t/x/3","grid"]': b"2",
        **{b'[1,"chunk","t/x/3","grid",%d]' % number: chunk for number, chunk in enumerate((b"ab", b"c", b"stale"))},
    }
    assert records.read_state(latest, "t/x/3") == (17, {"grid": b"abc"})
