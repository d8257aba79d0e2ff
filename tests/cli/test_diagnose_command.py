
import numpy as np
import pandas as pd

import notatrandom as nar
from notatrandom.cli import main


def test_the_command(tmp_path, capsys):
    path, image = tmp_path / "table.csv", tmp_path / "gaps.svg"
    nar.ampute(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list('abcd')), random_state=0).to_csv(path, sep=";", decimal=",", index=False)
    assert main(["diagnose", str(path), "--plot", str(image)]) == 0
    assert "240 cells are missing (20.0%)" in capsys.readouterr().out
    assert "<svg" in image.read_text()
    assert main(["diagnose", str(path), "--plot", str(tmp_path / "gaps")]) == 0
    assert (tmp_path / "gaps").read_bytes().startswith(b"\x89PNG")
    assert main(["diagnose", str(path), "--categorical", "e"]) == 2
    assert capsys.readouterr().err.count("\n") == 1
