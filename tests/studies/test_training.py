from tests.support.commands import as_json


def test_rows_without_an_id_are_faults_of_their_own(tmp_path):
    rows = [
        f"{number // 4 if number < 8 else ''},0.7," + ("0.7,0.7,3P" if number % 2 else "0.99,0.99,SLG")
        for number in range(20)
    ]
    (tmp_path / "x.csv").write_text("\n".join(["id,ratio_a,ratio_b,ratio_c,fault_type", *rows, ""]))
    assert as_json("train", tmp_path / "x.csv", "--out", tmp_path / "tree.json")["faults"] == 2 + 12
