"""Which files and columns a channel map's entries apply to."""

import pytest

import phasorwatch
from tests.support.commands import as_json


def table(path, header, row):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"time,{header}\n" + "".join(f"{number / 10},{row}\n" for number in range(20)))
    return path


@pytest.mark.parametrize("pattern", ["x.csv", "site/x.csv", "site/*.csv", "{folder}/site/x.csv"])
def test_a_file_is_the_same_from_any_folder(tmp_path, monkeypatch, pattern):
    path = table(tmp_path / "site/x.csv", "A.v_mag", "1")
    entry = {"A.v_mag": {"bus": "North", "quantity": "v_mag"}}
    stated = phasorwatch.ChannelMap(files={pattern.format(folder=tmp_path): entry})
    for folder, source in ((tmp_path, path), (tmp_path, "site/x.csv"), (path.parent, "x.csv")):
        monkeypatch.chdir(folder)
        assert next(phasorwatch.read(source, channel_map=stated)).layout.buses == ("North",)


def test_a_file_with_its_own_entry_does_not_take_that_of_its_namesake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    buses = {"site/x.csv": "North", "x.csv": "South"}
    files = {name: {"A.v_mag": {"bus": bus, "quantity": "v_mag"}} for name, bus in buses.items()}
    for name, bus in buses.items():
        table(tmp_path / name, "A.v_mag", "1")
        assert next(phasorwatch.read(name, channel_map=phasorwatch.ChannelMap(files=files))).layout.buses == (bus,)


def test_a_written_map_keeps_apart_names_that_differ_only_in_case(tmp_path):
    path, written = table(tmp_path / "x.csv", "Bus V pu,BUS V PU", "1,0.9"), tmp_path / "map.toml"
    before = as_json("inspect", path, "--write-map", written)
    assert before["buses"] == 2
    assert as_json("inspect", path, "--map", written) == before


def test_a_name_may_be_copied_with_its_spaces(tmp_path):
    stated = phasorwatch.ChannelMap(files={"*": {"Bus  1 V pu ": "ignore"}})
    path = table(tmp_path / "x.csv", "Bus  1 V pu ,B.v_mag", "1,1")
    assert next(phasorwatch.read(path, channel_map=stated)).layout.buses == ("B",)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[files."x.csv"]\n"A.v_mga" = "ignore"', "column 'A.v_mga'"),
        ('[files."y.csv"]\n"A.v_mag" = "ignore"', "file 'y.csv'"),
        ("[nominal_kv]\nAa = 230", "bus 'Aa'"),
        ('[nominal_kv]\n"*" = 1\nB = 1\n[files."x.csv"]\n"a.V_MAG" = "ignore"\n[files."y.csv"]\nC = "ignore"', None),
    ],
)
def test_what_fits_nothing_is_named(tmp_path, text, named):
    (tmp_path / "map.toml").write_text(text)
    found = as_json("inspect", table(tmp_path / "x.csv", "A.v_mag,B.v_mag", "1,1"), "--map", tmp_path / "map.toml")
    assert found["notes"] == [f"the channel map: nothing fits its {named}"] * bool(named)


def test_a_baseline_names_it_too_but_not_the_angles_that_it_has_no_use_for(tmp_path, caplog):
    (tmp_path / "map.toml").write_text('[files."x.csv"]\n"A.v_mga" = "ignore"\nq = {bus = "C", quantity = "v_ang"}')
    path = tmp_path / "x.csv"
    path.write_text("time,A.v_mag,q\n" + "".join(f"{row / 30},{1 + row % 7 / 1e4},0\n" for row in range(600)))
    phasorwatch.learn_baseline(path, channel_map=phasorwatch.ChannelMap.load(tmp_path / "map.toml"))
    assert caplog.messages == ["the channel map: nothing fits its column 'A.v_mga'"]
