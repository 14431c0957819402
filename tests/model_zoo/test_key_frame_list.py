"""The CSV of key frames, as spreadsheets save it."""

import pytest

from posefab.errors import Refused
from posefab.model_zoo.key_frame_list import read_key_frames

PLAIN = "video,frame,key_pose\na.mp4,12,entrée\nb.mp4,1200,left pull\na.mp4,70,entrée\n"
VARIANTS = {
    "BOM and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "semicolons, Windows": ("sep=;\n" + PLAIN.replace(",", ";")).encode("cp1252"),
    "tabs, UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": (
        '"Session 3", lane 2\n,,\n' + PLAIN.replace("\n", "\n\n,,\n")
    ).encode(),
    "other headings": PLAIN.replace("video,frame,key_pose", "File name,Frame #,Key Pose").encode(),
    "spaces and case": PLAIN.replace(",", " , ").replace("70 , entrée", "70,ENTRÉE ").encode(),
    "decimals": PLAIN.replace("12,", "12.0,").replace("1200", '"1,200"').encode(),
    "NumPy's numbers": PLAIN.replace("1200", f"{1200:.18e}").encode(),
    "scientific": PLAIN.replace("12,", "1.2E+01,").replace("70", '"7,00E+01"').encode(),
    "decimal commas": PLAIN.replace(",", ";").replace("12;", "12,00;").encode(),
    "two files joined": PLAIN.replace("b.mp4", "video,frame,key_pose\nb.mp4").encode(),
    "an index and notes": "".join(f"x,{line},y\n" for line in PLAIN.splitlines()).encode(),
    "decomposed accents": PLAIN.replace("é", "e\u0301", 1).encode(),
}


def read(tmp_path, content):
    (tmp_path / "keys.csv").write_bytes(content)
    return [(row.video, row.frame, row.name) for row in read_key_frames(tmp_path / "keys.csv")]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_way_of_saving_reads_alike(tmp_path, variant):
    truth = [("a.mp4", 12, "entrée"), ("b.mp4", 1200, "left pull"), ("a.mp4", 70, "entrée")]
    assert read(tmp_path, VARIANTS[variant]) == truth


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no header"),
        ("12,entry\n", "no header"),
        ("frame,pose\n", "names 0 key poses"),
        ("frame,pose\n12.5,entry\n", "Line 2 .* has '12.5' for a frame"),
        ("frame,pose\n-1,entry\n", "'-1' for a frame"),
        ("frame,pose\n12.000,entry\n", "'12.000' for a frame"),
        ("frame,pose\n1.25E+01,entry\n", r"'1.25E\+01' for a frame\."),
        ("frame,pose\n1.23E+03,entry\n", "may have lost its last digits"),
        ("frame,pose\n3,entry\n\n4,\n", "Line 4 .* has no key pose"),
        ("frame,pose\n1,200,entry\n", "more cells than the header"),
        ("frame,pose,label\n1,a,b\n", "'pose' and 'label'"),
        ('frame,pose\n1,"entry\n2,pull\n', "not a whole CSV"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(tmp_path, content, words):
    with pytest.raises(Refused, match=words):
        read(tmp_path, content.encode())
