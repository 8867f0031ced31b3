"""What a cell of text can be. The patterns suit both `re` and Arrow's regular expressions."""

import re

import pyarrow as pa
import pyarrow.compute as pc

INTEGER = r"[+-]?[0-9]+"
FRACTION = r"[+-]?[0-9]*\.[0-9]+(?:e[+-]?[0-9]+)?"
NUMBER = r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity|nan)"
# Any number that a person would recognise, whichever marks it has. It may still be refused.
FIGURE = rf"(?:{NUMBER}|[+−-]?[0-9]+(?:[.,'\xa0][0-9]+)+(?:e[+-]?[0-9]+)?)"
DECIMAL_COMMA = r"[+-]?[0-9]+,[0-9]+(?:e[+-]?[0-9]+)?"
THOUSANDS_COMMA = r"[+-]?[1-9][0-9]{0,2},[0-9]{3}"
MISSING = r"-+|\?|n/?a|null|none|#[a-z/0]+[!?]?"
# In a row of full width, "#N/A" or "#7" is a cell.
COMMENT = r"\s*#+(?: .*)?"
TOTAL = r"(?:grand |sub)?(?:totals?|sum|mean|average):?"

LENGTH_UNIT = r"[pnuµμmck]?m|å|angstroms?|microns?|(?:nano|micro|milli)?met(?:er|re)s?|px|pixels?"
BRACKETED = r"[\[(][^\[\]()]*[\])]"
UNIT = (
    rf"{BRACKETED}|-|{LENGTH_UNIT}|[nuµμm]?s|sec|min|h|rad|deg|°|%|[mk]?g|[kmg]?ev|a\.?u\.?"
    r"|units?|counts?|photons?|frames?|eur|usd|[$€£]"
)


def is_a(pattern: str, cell: str) -> bool:
    return re.fullmatch(pattern, cell, re.IGNORECASE) is not None


def which_are(pattern: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)


def first_true(flags: pa.ChunkedArray) -> int | None:
    index: int = pc.index(flags, True).as_py()
    return None if index < 0 else index


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def counts_up(labels: list[str]) -> bool:
    return any(labels == [str(first + i) for i in range(len(labels))] for first in (0, 1))
