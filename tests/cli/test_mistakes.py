"""Each mistake gets one line that names the hint by its flag, and exit status 2."""

import re
from pathlib import Path

import pytest

FILES = {
    "empty.csv": "",
    "twice.csv": "user,item,rating\na,b,1\na,b,2\n",
    "words.csv": "user,item,rating\na,b,good\na,c,bad\n",
    "same.csv": "user,item,rating\na,b,1\nc,d,1\n",
    "fine.csv": "1,1,0.013\n1,2,7.9\n1,3,3.14159\n",
    "wide.csv": "a,b,c,d\nx,y,z,1\nx,z,y,2\n",
    "infinite.csv": "a,b\n1,2\n2,-inf\n3,\n",
    "shifted.csv": "a,b\n1,2\n3,4,5\n6,7\n",
    "marks.csv": "a;b\n1,234;5\n2,500;6\n",
    "unsure.csv": "x,10,25\n1,2,3\n2,5,6\n",
    "draw-2.csv": "a,b\n1,2\n3,\n",
}
MISTAKES = {
    "": "required: COMMAND",
    "impute table.csv": "required: -o/--output",
    "impute table.csv -o out.csv --seed 1": "--seed 1 (see 'notatrandom impute --help')",
    "impute absent.csv -o out.csv": "absent.csv: No such file",
    "impute . -o out.csv": "is a folder",
    "impute empty.csv -o out.csv": "no rows",
    "impute ratings.csv -o out.csv": "'notatrandom fit' and 'compare' take such a file",
    "impute table.csv -o ./table.csv": "is also the input",
    "impute draw-2.csv -o draw.csv --multiple 3": "draw-2.csv is also the input",
    "impute table.csv -o out.json": "End the name in .csv",
    "impute table.csv -o out": "End the name in .csv",
    "impute table.csv -o .": "is a folder",
    "impute table.csv -o nowhere/out.csv": "create the folder nowhere",
    "impute table.csv -o - --multiple 2": "give -o a name",
    "impute table.csv -o out.csv --multiple 0": "--multiple: give a whole number",
    "impute table.csv -o out.csv --multiple 99999999999": "--multiple must be at most",
    "impute table.csv -o out.csv --random-state -1": "--random-state: give a whole number",
    "impute table.csv -o out.csv --n-jobs 0": "--n-jobs must be",
    "impute table.csv -o out.csv --categorical vists": "Did you mean 'visits'?",
    "diagnose table.csv --text-columns zip": "--text-columns names 'zip', which is no column.",
    "diagnose table.csv --plot gaps.doc": "End the name in .png",
    "diagnose table.csv --encoding klingon": "--encoding must be",
    "diagnose table.csv --skip-lines 0": "line numbers from 1",
    "diagnose infinite.csv": "line 3: column 'b' holds an infinity",
    "diagnose shifted.csv": "leave it out with --skip-lines 3.",
    "diagnose marks.csv": "Pass --decimal ',' or --decimal '.'.",
    "diagnose unsure.csv": "Pass --header or --no-header.",
    "compare --random ratings.csv": "needs a file of chosen ratings",
    "compare ratings.csv --random absent.csv": "absent.csv: No such file",
    "compare ratings.csv -o ratings.csv": "is also the input",
    "compare wide.csv": "Name them with --user, --item and --rating.",
    "compare twice.csv": "Pass --duplicates first or --duplicates last to keep one.",
    "compare words.csv": "in --scale.",
    "compare words.csv --scale bad,fair": "in --scale",
    "compare words.csv --scale bad,bad": "--scale lists a level twice",
    "compare fine.csv": "bin them with --bins 5",
    "compare fine.csv --bins 1": "--bins must be",
    "compare fine.csv --bins a,b,c": "--bins must be",
    "compare fine.csv --bins 0,1,2": "name it in --unrated.",
    "compare ratings.csv --user 0 --item 0": "--user and --item different",
    "experiment ratings.csv --random ratings.csv --validation-size 20": "--validation-size must",
    "experiment fine.csv --random fine.csv --bins 5": "--bins -10,0,10",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line_and_changes_nothing(command, line):
    for name, text in FILES.items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refusal = command(line).refusal()
    assert MISTAKES[line] in refusal
    assert not re.search(r"\w=|[a-z]_[a-z]|pandas|Ratings", re.sub(r"-in \S+", "", refusal))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
