"""Every form of a sample gives the examples that a named `.npz` does, or names its fault."""

import json
import os

import numpy as np
import pytest
from PIL import Image

import surgery
from benchmarks.fuzz_samples import fuzz
from surgery import SurgeryError
from surgery.core.files.load import from_proto
from surgery.core.values.bounds import Bounds
from surgery.testing import parse
from surgery.verification.samples import read_samples

X = np.array([[1.5, -2, 3], [0.25, 1200, 6]])
ROWS = X.astype(np.float32)[:, None].tolist()
PLAIN = "1.5,-2,3\n0.25,1200,6\n"


def program(inputs, body="y = Identity(x)", **weights):
    return from_proto(parse(f"g ({inputs}) => (y) {{ {body} }}", **weights))


def examples(path, inputs="float[1,3] x", name="x"):
    model = program(inputs) if isinstance(inputs, str) else inputs
    return [trace[0][name].tolist() for trace in read_samples(model, [path]).values()]


def saved(tmp_path, name, contents, encoding="utf-8"):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    if isinstance(contents, str):
        path.write_bytes(contents.encode(encoding))
    elif path.suffix == ".npy":
        np.save(path, contents)
    elif path.suffix == ".npz":
        np.savez(path, *contents)
    else:
        Image.fromarray(np.uint8(contents)).save(path)
    return path


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("s.npy", X),
        ("stacked.npy", X[:, None]),
        ("s.npz", [X]),
        ("each.npz", list(X)),
        ("s.json", json.dumps(X.tolist())),
        ("named.json", json.dumps({"x": X.tolist()})),
        ("objects.json", json.dumps([{"x": row} for row in X.tolist()])),
        ("s.jsonl", "\n".join(json.dumps({"x": row}) for row in X.tolist())),
        ("s.csv", PLAIN),
        ("header.csv", f"x,y,z\n{PLAIN}"),
        ("titled.csv", f"Run of 3 May,,\n\nleft,right,up\n{PLAIN},,\n"),
        ("numbered.csv", "time,x_1,x_10,x_2\n9,1.5,3,-2\n10,0.25,6,1200\n"),
        ("pandas.csv", ",0,1,2\n0,1.5,-2,3\n1,0.25,1200,6\n"),
        ("numpy.txt", "# a b c\n1.5e+00 -2 3\n2.5e-01 1.2e+03 6\n"),
        ("german.csv", "sep=;\r\na;b;c\r\n1,5;\u22122;3\r\n0,25;1200;6\r\n"),
        ("quoted.csv", '"1,5","-2","3"\n"0,25","1200","6"\n'),
        ("s.tsv", "1.5\t-2\t3\t\n0.25\t1200\t6\t\n"),
        ("no_index.csv", "0,1,2\n1.5,-2.0,3.0\n0.25,1200.0,6.0\n"),
        ("saved_twice.csv", ",Unnamed: 0,a,b,c\n0,0,1.5,-2,3\n1,1,0.25,1200,6\n"),
        ("units.csv", "x_2,x_1,x_0\nkg,m,s\n3,-2,1.5\n6,1200,0.25\n"),
        ("spacer.csv", "a,,b,c\n1.5,,-2,3\n0.25,,1200,6\n"),
        ("powershell.json", json.dumps([{"value": row, "Count": 3} for row in X.tolist()])),
    ],
)
def test_each_form_holds_the_same_examples(tmp_path, name, contents):
    assert examples(saved(tmp_path, name, contents)) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"), [("s.csv", f"°C,µm,z\n{PLAIN}"), ("s.json", json.dumps(X.tolist(), indent=1))]
)
def test_text_is_read_as_windows_saves_it(tmp_path, name, text, encoding):
    assert examples(saved(tmp_path, name, text.replace("\n", "\r\n"), encoding)) == ROWS


@pytest.mark.parametrize(
    ("name", "text"),
    [("s.csv", PLAIN), ("s.csv", f"a,b,c\n{PLAIN}"), ("s.jsonl", f"{X.tolist()}\n")],
)
def test_joined_files_may_each_have_a_byte_order_mark(tmp_path, name, text):
    assert examples(saved(tmp_path, name, f"\ufeff{text}" * 2)) == ROWS * 2


@pytest.mark.parametrize(
    ("inputs", "text", "expected"),
    [
        ("float[N,3] x", "1,2,3", [[[1, 2, 3]]]),
        ("float[1,T,2] x", "1,2\n3,4", [[[[1, 2], [3, 4]]]]),
        ("float[T,1,2] x", "1,2\n3,4", [[[[1, 2]], [[3, 4]]]]),
        ("float[1,2,2] x", "1,2,3,5\n5,6,7,8", [[[[1, 2], [3, 5]]], [[[5, 6], [7, 8]]]]),
        ("float[1,3] x", "level\n1\n2\n3", [[[1, 2, 3]]]),
        ("float[1,T] x", "1\n2\n3", [[[1, 2, 3]]]),
        ("int64[1,2] x", "9007199254740993,TRUE", [[[9007199254740993, 1]]]),
        ("float[1,3] x", "WAHR;FALSCH;1,5\n1;0;2", [[[1, 0, 1.5]], [[1, 0, 2]]]),
        ("float[1,T] x", "Pegel\n1,5\n2,25", [[[1.5, 2.25]]]),
        ("float[1,T] x", "1,5\n2,25\n3", [[[1.5, 2.25, 3]]]),
        ("float[1,2] x", "Title\n1,5\n2,25", [[[1, 5]], [[2, 25]]]),
        ("int64[1,T] x", "1,5\n2,25", [[[1, 5]], [[2, 25]]]),
        ("float[1,T] x", "Sensor 1\n1.5\n2", [[[1.5, 2]]]),
        ("float[1,T] x", "time,x\n0,5\n1,6\n2,7", [[[5, 6, 7]]]),
        ("float[1,1,T] x", "1\n2\n3", [[[[1, 2, 3]]]]),
        ("float[N,1,2,2] x", "1,2\n3,4", [[[[[1, 2], [3, 4]]]]]),
        ("float[T,batch,2] x", "1,2\n3,4", [[[[1, 2]], [[3, 4]]]]),
        ("float[1,N,2] x", "1,2\n3,4", [[[[1, 2], [3, 4]]]]),
        ("int64[1,4] x", "0,1,2,3\n0,1,2,3", [[[0, 1, 2, 3]]] * 2),
        ("float[1,4] x", "a,b,c,d\n0,1,2,3\n4,5,6,7", [[[0, 1, 2, 3]], [[4, 5, 6, 7]]]),
        ("float[1,T] x", "Run 7\n\nlevel\nm/s\n\n1\n2\n\n\n", [[[1, 2]]]),
        ("float[1,T] x", "Run 7\nx\n1\n\nx\n2\n\n# pause\n3", [[[1, 2, 3]]]),
        ("float[1,T] x", "error\n\n1\n\n2\n\n3\n\n", [[[1, 2, 3]]]),
        ("float[1,2] x", "450nm,500nm\n1.5,2\n\n3,4", [[[1.5, 2]], [[3, 4]]]),
        ("float[1,T] x", "Niveau\n1\u202f200\n1\u00a0300", [[[1200, 1300]]]),
        ("string[N,1] x", "x\n#ff0000\nblue", [[["#ff0000"], ["blue"]]]),
        ("string[N,1] x", "x\nNew York\nRome", [[["New York"], ["Rome"]]]),
    ],
)
def test_a_table_takes_the_shape_of_its_input(tmp_path, inputs, text, expected):
    assert examples(saved(tmp_path, "s.csv", text), inputs) == expected


def test_a_gap_is_a_missing_value(tmp_path):
    for name, text in (("s.csv", "1,,NA\n4,5,6"), ("s.json", "[[1, null, NaN], [4, 5, 6]]")):
        found = np.array(examples(saved(tmp_path, name, text)))
        np.testing.assert_array_equal(found[:, 0], [[1, np.nan, np.nan], [4, 5, 6]])


def test_a_gap_that_pandas_leaves_in_one_column_is_a_missing_value(tmp_path):
    found = examples(saved(tmp_path, "s.csv", 'level\n""\n2\n""\n'))
    np.testing.assert_array_equal(found, [[[np.nan, 2, np.nan]]])


def test_several_inputs_are_told_by_headings_or_by_file_names(tmp_path):
    inputs = "float[1,3] x, float[1,3] other, int64[1,1] mode"
    table = saved(tmp_path, "s.csv", "mode,x[0],x[1],x[2]\n7,1.5,-2,3\n8,0.25,1200,6")
    saved(tmp_path, "run/x.npy", X)
    saved(tmp_path, "run/mode.csv", "7\n8")
    for path in (table, tmp_path / "run"):
        assert examples(path, inputs) == ROWS
        assert examples(path, inputs, "mode") == [[[7]], [[8]]]
    with pytest.raises(SurgeryError, match="without a name"):
        examples(saved(tmp_path, "s.npy", X), inputs)


@pytest.mark.parametrize(
    "files",
    [
        {"x/1.npy": X[0], "x/2.npy": X[1], "other/1.npy": -X[0], "other/2.npy": -X[1]},
        {"x.jsonl": "[1.5,-2,3]\n[0.25,1200,6]", "other.jsonl": "[-1.5,2,-3]\n[-0.25,-1200,-6]"},
    ],
)
def test_the_files_of_several_inputs_are_paired(tmp_path, files):
    inputs = "float[1,3] x, float[1,3] other"
    for name, contents in files.items():
        saved(tmp_path, name, contents)
    assert examples(tmp_path, inputs) == ROWS
    assert examples(tmp_path, inputs, "other") == (-np.array(ROWS)).tolist()


def test_files_that_are_called_after_inputs_pair_up_when_named_one_by_one(tmp_path):
    files = [
        saved(tmp_path, f"{run}/{name}", contents)
        for run, x in (("a", X), ("b", -X))
        for name, contents in (("x.npy", x), ("other.csv", PLAIN))
    ]
    samples = read_samples(program("float[N,3] x, float[N,3] other"), files)
    pairs = [(each["x"].tolist(), each["other"].tolist()) for (each,) in samples.values()]
    assert pairs == [(X.tolist(), X.tolist()), ((-X).tolist(), X.tolist())]


def test_a_file_that_is_reached_twice_counts_once(tmp_path):
    saved(tmp_path, "run/x.npy", X)
    saved(tmp_path, "run/other.npy", X)
    paths = [tmp_path / "run", tmp_path / "run/x.npy", tmp_path / "run/../run"]
    samples = read_samples(program("float[N,3] x, float[N,3] other"), paths)
    assert [sorted(each) for (each,) in samples.values()] == [["other", "x"]]


def test_two_files_for_one_input_are_refused(tmp_path):
    for name, contents in {"x.npy": X, "x.csv": PLAIN, "other.npy": X}.items():
        saved(tmp_path, name, contents)
    with pytest.raises(SurgeryError, match='holds "x" too'):
        examples(tmp_path, "float[1,3] x, float[1,3] other")


@pytest.mark.parametrize("stored", [X.astype(">f4"), np.asfortranarray(X)])
def test_arrays_that_were_appended_to_one_file_are_all_read(tmp_path, stored):
    with (tmp_path / "s.npy").open("wb") as file:
        np.save(file, stored)
        np.save(file, stored[0])
    assert examples(tmp_path / "s.npy") == [*ROWS, ROWS[0]]


def test_a_value_that_the_type_cannot_hold_is_named(tmp_path):
    with pytest.raises(SurgeryError, match="holds 300, which uint8 cannot"):
        examples(saved(tmp_path, "s.csv", "1,300,3"), "uint8[1,3] x")


def test_a_folder_holds_any_forms_and_other_files(tmp_path):
    saved(tmp_path, "a.npy", X[0])
    saved(tmp_path, "more/b.CSV", "0.25,1200,6")
    for other in ("._a.npy", "README.md", ".git/c.json"):
        saved(tmp_path, other, "not a sample")
    assert examples(tmp_path) == ROWS


@pytest.mark.skipif(os.name != "posix", reason="links need special rights elsewhere")
def test_linked_folders_are_read_but_not_round_a_loop(tmp_path):
    for name, row in (("samples/a.npy", X[0]), ("kept/b.npy", X[1]), ("beside.npy", -X[0])):
        saved(tmp_path, name, row)
    links = {"samples/more": "../kept", "samples/up": "..", "kept/back": "../samples"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    assert examples(tmp_path / "samples") == ROWS
    (tmp_path / "kept").rename(tmp_path / "moved")
    with pytest.raises(SurgeryError, match="leads nowhere"):
        examples(tmp_path / "samples")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.csv", "1,2,3,0\n4,5,6,1", "2 rows of 4 columns"),
        ("s.csv", "1,2,3\n4,5", "line 2 has 2 values"),
        ("s.csv", "a,b,c\n1,2,3\n4,5 kg,6", '"5 kg" in line 3 is not a plain number'),
        ("s.csv", '1,"1,200",3', "decimals or thousands"),
        ("s.csv", "1,5;1.200;3", "decimals or thousands"),
        ("s.csv", "1.200;5;3", "decimals or thousands"),
        ("s.csv", "1,5\n2,25\n3,75", "one number or two"),
        ("s.csv", "a;b;c\n1.234,5;2.345,5;3\n4;5;6", '"1.234,5" in line 2'),
        ("s.csv", "10%,20%,3\n4,5,6", '"10%" in line 1'),
        ("s.csv", "x1,y1,x2\n1,2,3", '2 columns whose headings name "x"'),
        ("s.json", '["System.Object[]"]', "PowerShell"),
        ("s.wav", "RIFF\0", "a sound file"),
        ("s.csv", "level\n#REF!\n1\n2\n3", '"#REF!" in line 2'),
        ("s.csv", "level\n1\n\n2\n3", "line 3 is empty, in a table of one column"),
        ("s.csv", "1\n2\n \n\n3", "line 3 is empty"),
        ("s.csv", "0.5 kg\n1\n2\n3", '"0.5 kg" in line 1 could be a heading'),
        ("s.csv", "Missing\n1\n2\n3", '"Missing" in line 1'),
        ("s.csv", "level\nno signal\n1\n2\n3", '"no signal" in line 2'),
        ("s.csv", "level\n-\n1\n2\n3", '"-" in line 2'),
        ("s.csv", "0,1\n1.5,2.5,3.5", "line 1 has 2 values"),
        ("s.csv", "#DIV/0!,2,3\n4,5,6", '"#DIV/0!" in line 1'),
        ("s.json", '["1", "2", "3"]', "holds text"),
        ("s.csv", "a,b,c\n", "no rows of numbers"),
        ("s.csv", " \n", "empty"),
        ("s.json", "[[1, 2, 3], [4]]", "different lengths"),
        ("s.json", "[1, 2,\n 3,]", "line 2"),
        ("s.json", '{"x": [1, 2, 3], "x": [4, 5, 6]}', "twice"),
        ("s.json", '{"y": [1, 2, 3]}', 'no input "y"'),
        ("s.npy", "text", r"not a whole \.npy"),
        ("s.png", "text", "no input of x"),
        ("s.xlsx", "PK\x03\x04", "save its sheet as CSV"),
    ],
)
def test_a_fault_is_named(tmp_path, name, text, cause):
    with pytest.raises(SurgeryError, match=cause):
        examples(saved(tmp_path, name, text))


PIXELS = np.arange(5 * 6 * 3).reshape(5, 6, 3) * 2


@pytest.mark.parametrize(
    ("inputs", "body", "bounds", "expected"),
    [
        ("uint8[1,5,6,3] x", "y = Identity(x)", None, PIXELS[None]),
        ("float[N,3,H,W] x", "y = Div(x, white)", None, PIXELS.transpose(2, 0, 1)[None]),
        ("float[5,6,3] x", "y = Identity(x)", Bounds(-1, 1), PIXELS / 127.5 - 1),
        ("uint8[N,5,6] x", "y = Identity(x)", None, np.round(PIXELS @ [0.299, 0.587, 0.114])[None]),
    ],
)
def test_a_picture_is_laid_out_as_the_model_wants(tmp_path, inputs, body, bounds, expected):
    model = program(inputs, body, white=np.float32(255))
    model.ranges = {"x": bounds} if bounds else {}
    (found,) = examples(saved(tmp_path, "s.png", PIXELS), model)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_picture_is_turned_upright_resized_and_made_grey(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # the camera was upside down
    halves = np.repeat(np.uint8([0, 200]), 300).reshape(20, 30)
    Image.fromarray(halves).convert("RGB").save(tmp_path / "s.png", exif=exif)
    (found,) = np.array(examples(tmp_path / "s.png", "uint8[1,1,8,6] x"))
    assert (found[0, 0, 0].tolist(), found[0, 0, -1].tolist()) == ([200] * 6, [0] * 6)


def test_a_picture_of_16_bits_keeps_them(tmp_path):
    depths = np.uint16(PIXELS[..., 0] * 7)
    Image.fromarray(depths).save(tmp_path / "s.png")
    model = program("uint16[1,1,5,6] x")
    model.ranges = {"x": Bounds(0, 65535)}
    assert examples(tmp_path / "s.png", model) == [[[depths.tolist()]]]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_picture_of_plain_numbers_is_refused(tmp_path, dtype):
    Image.fromarray(np.ones((5, 6), dtype)).save(tmp_path / "s.tif")
    with pytest.raises(SurgeryError, match="which is white"):
        examples(tmp_path / "s.tif", "uint8[1,1,5,6] x")


def test_pictures_go_to_their_namesakes_and_keep_what_is_transparent(tmp_path):
    saved(tmp_path, "x.png", np.full((2, 2, 4), [9, 8, 7, 0]))
    saved(tmp_path, "right.png", PIXELS)
    inputs = "uint8[1,5,6,4] x, uint8[1,5,6,3] right"
    assert examples(tmp_path, inputs) == [np.full((1, 5, 6, 4), [9, 8, 7, 0]).tolist()]
    assert examples(tmp_path, inputs, "right") == [[PIXELS.tolist()]]


def test_fix_asks_what_white_is_and_takes_a_free_size_from_the_picture(tmp_path):
    model = parse("g (float[1,3,H,W] x) => (float[1,3,H,W] y) { y = Relu(x) }")
    options = {"inputs": [saved(tmp_path, "s.png", PIXELS)]}
    with pytest.raises(SurgeryError, match="--range x=0:1"):
        surgery.fix(model, "no-runtime", **options)
    run = surgery.fix(model, "no-runtime", ranges={"x": (0, 1)}, **options)
    assert run.verdict.status == "verified"
    assert [d.dim_value for d in run.model().graph.input[0].type.tensor_type.shape.dim] == [
        1,
        3,
        5,
        6,
    ]


def test_damaged_samples_are_read_or_refused(tmp_path):
    assert {fuzz(seed, tmp_path) for seed in range(400)} == {"loaded", "refused"}
