"""Tables of points: untidy ones read as clean ones do, and broken ones are placed and explained."""

import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from motes.files.errors import InputError
from motes.files.points import find_points
from motes.files.reader import read_table
from motes.files.source import Source

POINTS = [[1.5, -2.0], [3.0, 4.25], [1000.0, 6.0]]
BODY = "1.5,-2\n3,4.25\n1e3,6\n"
CLEAN = "x,y\n" + BODY


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None, name="points.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return find_points(read_table(Source(str(path))), columns)

    return read


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def parquet(**columns):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), stream)
    return stream.getvalue()


UNTIDY = {
    "clean": CLEAN,
    "no header": BODY,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "  x [nm]  y [nm]\n   1.5  -2\n     3  4.25  \n\n   1e3  +6\n",
    "aligned decimal commas": "1,5 -2\n3 4,25\n1000 6,0\n",
    "savetxt": "# x y\n" + BODY.replace(",", " "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows": ("x (µm),y (µm)\n" + BODY).encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'x,y\n"1,5",-2\n3,"4,25"\n1000,6\n',
    "titles": "Run 7; May 2020, second try\nrows,3\n\n" + CLEAN,
    "title as wide as the table": "Stage,warm\ny,x\nnm,nm\n-2,1.5\n4.25,3\n6,1e3\n",
    "padded title": "Positions,\n,\n" + CLEAN,
    "comments": "# one\nx,y\n1.5,-2\n# two, three\n3,4.25\n#four\n1e3,6\n",
    "dashes for units": "x,y\n-,-\n" + BODY,
    "units row": "x,y\nnm,nm\n" + BODY,
    "trackmate": "POSITION_X,POSITION_Y\nX,Y\nX,Y\n(pixel),(pixel)\n" + BODY,
    "blank rows": "x,y\n\n1.5,-2\n   \n3,4.25\n,\n1e3,6\n,\n\n",
    "index": ",y,x\n0,-2,1.5\n1,4.25,3\n2,6,1e3\n",
    "index and numbered names": ",0,1\n0,1.5,-2\n1,3,4.25\n2,1e3,6\n",
    "row names of R": '"x" "y"\n"1" 1.5 -2\n"2" 3 4.25\n"3" 1e3 6\n',
    "header quoted twice": '"x [nm],""y [nm]"""\n' + BODY,
    "spaces and trailing commas": "X , Y ,\n1.5, -2,\n3, 4.25,\n1e3, 6,\n",
    "other names": 'spot id,a,b,note\n1,1.5,-2,p\n2,3,4.25,"q,\nr"\n3,1e3,6,s\n',
    "marks in text": "x,y,tags\n1.5,-2,a;b\n3,4.25,c;d\n1e3,6,e|f\n",
    "elyra": "X [nm],Y [nm],Z Slice\n1.5,-2,1\n3,4.25,1\n1e3,6,1\n\0\r\nSize : 3\n",
    "npy": npy(np.array(POINTS, ">f4", order="F")),
    "structured npy": npy(np.rec.fromarrays(np.transpose(POINTS)[::-1], names="y,x")),
    "parquet": parquet(y=[-2, 4.25, 6], x=[1.5, 3, 1e3], mass=[1, 2, 3]),
}


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_table_reads_as_the_clean_one(read, form):
    assert read(UNTIDY[form]).coordinates.tolist() == POINTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Dear all,\nno data today\n", "no rows of numbers"),
        ("x,y\n#N/A,0\n", "no rows of numbers"),
        ("x,y\n#N/A,0\n# note\n0,0", "line 2, column x: '#N/A' is not a number"),
        ("1.5\n\xa0\n2.5\n", "line 2: the cell is empty"),
        ("x,y\n\n,0\n0,0", "line 3, column x: the cell is empty"),
        ("x y\n1\n2\n", "line 1: the rows are not separated"),
        ("x;y\n1,5,2\n2,5,3\n", "line 1: the rows are not separated as this header is"),
        ("Run 2, 2020\ndepth\nnm\n1,5\n", "line 2: 1 cell"),
        ("<html>Not found</html>", "no rows of numbers"),
        ("x,y\n1,2\n\n# note\n3,abc\n5,6\n", "line 5, column y: 'abc' is not a number"),
        ("x,y\nn/a,n/a\n3,4\n", "line 2, column x: 'n/a' is not a number"),
        ("x,y\nfoo,bar\n3,4\n", "line 2, column x: 'foo' is not a number"),
        ("1,abc\n3,4\n5,6\n", "line 1, column 2: 'abc' is not a number"),
        (",2.5\n3,4\n5,6\n", "line 1, column 1: the cell is empty"),
        ("x,y\n#N/A,2\n3,4\n5,6\n", "line 2, column x: '#N/A' is not a number"),
        ("x,y\n1,2\n3,nan\n", "line 3, column y: 'nan' is not a finite number"),
        ("x,y\n1,2\n3,1e999\n", "line 3, column y: '1e999' is too large"),
        ("x,y\n1,2\n3\n5,6\n", "line 3: 1 cell"),
        ("x,y\n1,2,3\n4,5\n6,7\n", "line 2: 3 cells"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 1: the header has 2 names but rows have 4 cells"),
        ("x y z\n1 2\n3 4\n", "line 1: the header has 3 names but rows have 2 cells"),
        ("x\n1,5\n2,5\n# end\n", "are the commas decimal"),
        ("Run\nx  y\nnm  nm\n1\n2\n", "line 2: the header has 2 names"),
        ("x\n1,5\n2,5\n", "are the commas decimal"),
        ('x,y\n"1,234",2\n3,4\n', "line 2, column x: '1,234' is not a plain number"),
        ("x;y\n1,5;2\n1.234;4\n", "line 3, column x: '1.234' has a point among decimal commas"),
        ("id,x,y\n1,1,2\n2,3,4\nTotal,4,6\n", "line 4, column id: 'Total' marks a row of totals"),
        ('x,y,note\n1,2,a\n3,4,b\n5,6,"c\n7,8,d\n', "line 4, column note: a quote is never closed"),
        ("0,1,2\n.5,.6,.7\n", "line 1: this may be a header or data"),
        ("x,y\n1.5,2.5\n3.5,1e999\n", "line 3, column y: '1e999' is too large"),
        (npy(np.zeros((2, 2), complex)), "not real numbers"),
        ("x,X,y\n1,2,3\n", "'x' could be column 1 .* and 2"),
        ("x,mass\n1,2\n", "no column for y"),
        ("x [nm],y [um]\n1,2\n", "differ in their units"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
        (b"PK\3\4\0\0\0\1\2", "not a text table|not text"),
        (npy(np.zeros((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (npy(np.zeros((9, 2)))[:-9], "cannot read the array"),
        (npy(np.array([[1, 2], [np.inf, 4]])), "row 2, column 1: 'inf' is not a finite"),
        (parquet(x=[1.0, None], y=[1.0, 2.0]), "row 2, column x: the cell is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_table_is_placed_and_explained(read, content, message):
    with pytest.raises(InputError, match=f"points.csv.*({message})"):
        read(content)


@pytest.mark.parametrize("name", ["x", "X (nm)", "POSITION_X", "Position X [nm]", "x_um", "posX"])
def test_usual_names_for_an_axis(read, name):
    assert read(f"x0,y,{name}\n1,2,3\n").coordinates.tolist() == [[3, 2]]


def test_columns_are_chosen_by_name_or_position(read):
    table = "a,Mass [kg],c\n1,2,3\n"
    assert read(table, ["c", "mass", "1"]).coordinates.tolist() == [[3, 2, 1]]
    with pytest.raises(InputError, match="no column 'd', only a, Mass"):
        read(table, ["d"])


def test_what_is_skipped_or_interpreted_is_noted(read):
    notes = read("Title\n\nx;y\nmm;mm\n1,5;2\n").table.source.notes
    assert notes == ["skipped 2 lines of titles or units", "decimal commas"]


def test_a_decimal_comma_far_down_is_seen(read):
    assert read("x;y\n" + "1;2\n" * 5000 + "1,5;2\n").coordinates[-1].tolist() == [1.5, 2]


def test_an_xyz_file_of_bare_points_is_a_table(read):
    assert read(BODY.replace(",", " "), name="scan.xyz").coordinates.tolist() == POINTS


@pytest.mark.parametrize(
    ("file", "rows", "first"),
    [
        ("formats/Elyra_dstorm_data.txt", 15, [15850.6, 23502.1]),
        ("formats/Thunderstorm_dstorm_data.csv", 19, [1320.109670647555, 26344.7124618434]),
        ("formats/pandas_to_csv.csv", 199, [103.66856392294221, 4.75]),
        ("formats/rapidSTORM_dstorm_data.txt", 14, [9657.4, 24533.5]),
        ("link/bulk_water_100f.csv", 60_834, [103.6686, 4.75]),
        ("link/trackmate7_cells_spots.csv", 4523, [322.4584008643976, 33.25337655321448, 0]),
    ],
)
def test_instrument_exports_are_read_unedited(data, file, rows, first):
    points = find_points(read_table(Source(str(data / file)))).coordinates
    assert (len(points), points[0].tolist()) == (rows, first)


@pytest.mark.parametrize("header", ["x,y", "x;y\r\nmm;mm\r\n", "# run 3\nid x y\n\n", ",x,y\n"])
def test_a_header_alone_is_a_table_with_no_rows(read, header):
    points = read(header)
    assert points.coordinates.shape == (0, 2)
    assert points.table.source.notes == ["a header with no rows"]
