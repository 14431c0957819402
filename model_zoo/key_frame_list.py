"""A CSV that lists key frames, as spreadsheets save it."""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from posefab.errors import Refused

MAX_BYTES = 2**23
MAX_KEY_POSES = 32
MAX_PREAMBLE = 50  # lines above the header
INVISIBLE = "[\0-\x08\x0e-\x1b\x7f\u200b\ufeff]"
SEPARATORS = ",;\t|"
HEADINGS = {
    "frame": r"(key)?frame(s|no|nr|num|number|index|id)?",
    "key pose": r"(key)?pose(name)?|label|event",
    "video": r"(video|clip)(file|path)?(name)?|file(name)?|source",
}
LAYOUT = "Give it the columns video, frame and key_pose; with one video, the last two are enough."


@dataclass(frozen=True)
class KeyFrame:
    video: str  # empty if the file has no such column
    frame: int
    name: str
    line: int


def read_key_frames(path: Path) -> list[KeyFrame]:
    """Names that differ only in case or spacing are one key pose, under its first spelling."""
    (header, columns), *rows = _table(path)
    places = _places(columns, f"Line {header} of {path}")
    spellings: dict[str, str] = {}
    found: list[KeyFrame] = []
    for line, cells in rows:
        where = f"Line {line} of {path}"
        if any(cells[len(columns) :]):
            raise Refused(f"{where} has more cells than the header.", "Quote cells with commas.")
        given = {kind: "".join(cells[place : place + 1]) for kind, place in places.items()}
        if not (given["frame"] or given["key pose"]) or cells == columns:
            continue
        if missing := [kind for kind, cell in given.items() if not cell]:
            raise Refused(f"{where} has no {missing[0]}.", "Fill in the cell, or remove the line.")
        name = spellings.setdefault(_plain(typed := given["key pose"]) or typed, typed)
        found.append(KeyFrame(given.get("video", ""), _frame(given["frame"], where), name, line))
    if not 1 <= len(spellings) <= MAX_KEY_POSES:
        raise Refused(f"{path} names {len(spellings)} key poses.", f"List 1 to {MAX_KEY_POSES}.")
    return found


def _table(path: Path) -> list[tuple[int, list[str]]]:
    """The header and the rows below it that hold anything, each with its line's number."""
    text = _text(path)
    for separator in SEPARATORS:
        rows = _rows(text, separator)
        try:
            header = next((r for r in rows if r[0] > MAX_PREAMBLE or _is_header(r[1])), None)
        except csv.Error:
            continue
        if header and _is_header(header[1]):
            return [header, *_or_refused(rows, path)]
    raise Refused(f"{path} has no header that names a frame and a key pose.", LAYOUT)


def _or_refused(rows: Iterator[tuple[int, list[str]]], path: Path) -> list[tuple[int, list[str]]]:
    try:
        found = list(rows)
    except csv.Error as error:
        raise Refused(f"{path} is not a whole CSV file ({error}).", "Save it again.") from None
    return found


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for row in reader:
        cells = [" ".join(re.sub(INVISIBLE, "", cell).split()) for cell in row]
        if any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
            yield reader.line_num, cells


def _text(path: Path) -> str:
    if not path.is_file():
        raise Refused(f"There is no file {path}.", "Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise Refused(f"{path} is over {MAX_BYTES >> 20} MB.", "Name the CSV of key frames first.")
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Refused(f"{path} is a workbook, not a CSV file.", "Save the sheet as CSV.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return unicodedata.normalize("NFC", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _named(cells: list[str], kind: str) -> list[int]:
    plain = (_plain(re.sub(r"\(.*\)", "", cell)) for cell in cells)
    return [place for place, cell in enumerate(plain) if re.fullmatch(HEADINGS[kind], cell)]


def _is_header(cells: list[str]) -> bool:
    return bool(_named(cells, "frame") and _named(cells, "key pose"))


def _places(columns: list[str], where: str) -> dict[str, int]:
    named = {kind: _named(columns, kind) for kind in HEADINGS}
    for kind, places in named.items():
        if len(places) > 1:
            both = " and ".join(repr(columns[place]) for place in places)
            raise Refused(f"{where} has {both} for the {kind}.", "Rename or remove one.")
    return {kind: places[0] for kind, places in named.items() if places}


def _frame(cell: str, where: str) -> int:
    """12, 12.0, 12,00 and 1.2E+01 are one frame. 1,200 and 1.200 are 1200, as frames are whole."""
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([., '])(?!000$)\d{3}(\1\d{3})?", cell):
        return int(cell.replace(grouped[1], ""))
    if whole := re.fullmatch(r"(\d{1,9})([.,](0{0,2}|0{4,}))?", cell):
        return int(whole[1])
    if power := re.fullmatch(r"\d(?:[.,](\d{1,20}))?[eE]\+?0{0,2}([0-8])", cell):
        if len(power[1] or "") < int(power[2]):
            raise Refused(
                f"{where} has {cell!r} for a frame, which may have lost its last digits.",
                "Format the column as whole numbers, and save it again.",
            )
        if (value := float(cell.replace(",", "."))).is_integer():
            return int(value)
    raise Refused(
        f"{where} has {cell!r} for a frame.", "Give plain whole numbers, counting from 0."
    )
