

import notatrandom as nar
from notatrandom.cli import main


def test_the_command_keeps_known_cells_as_written(tmp_path, capsys):
    lines = ["n;x;w", *(f"{i};{i},50;{'ab'[i > 9]}" for i in range(20))]
    (tmp_path / "in.csv").write_text("\n".join([*lines, "?;17,50;"]))
    command = ["impute", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")]
    assert main(command) == 0
    assert (tmp_path / "out.csv").read_text().splitlines() == [*lines, "17;17,50;b"]
    assert "filled 2 of 2 gaps" in capsys.readouterr().out
    assert main([*command, "--multiple", "2"]) == 0
    assert not nar.read_table(tmp_path / "out-2.csv").isna().any(axis=None)
    assert main([*command, "--categorical", "absent"]) == 2
