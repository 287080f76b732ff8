"""Keeps text from being run as a formula when a CSV or TSV file is opened in a spreadsheet."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Both patterns mean the same to Python and to Arrow.
_FORMULA = r"^(?:[\t\r]|[ \t\r\n]*[-=+@])"
_NUMBER = r"^ *[-+](?:(?:[0-9][0-9.,]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?%?|inf) *"
_SUSPECT = np.isin(np.arange(256), list(b"-=+@ \t\r\n"))


def as_text(text: str) -> str:
    """With an apostrophe in front if it begins as a formula does. A number with a sign is left as it is."""
    return f"'{text}" if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


def column_as_text(cells: pa.StringArray) -> pa.StringArray:
    """`as_text` of each cell."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None or not data.size:
        return cells
    # One look at each first byte spares most columns the patterns, which would double the time of writing.
    starts = np.frombuffer(offsets, np.int32, len(cells), 4 * cells.offset)
    if not _SUSPECT.take(np.frombuffer(data, np.uint8).take(starts, mode="clip")).any():
        return cells
    formula = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER + "$"))
    return pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
