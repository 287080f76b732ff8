"""The columns of pandas, Polars and Arrow frames in one form: a few distinct values, and an index into them per row.

None of the three libraries is imported to recognise a frame: whoever holds one has imported its library already.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorve.errors import EvidenceError


class Column(NamedTuple):
    """Row `i` holds `values[indices[i]]`, or nothing where the index is -1. Some values may be in no row."""

    indices: np.ndarray
    values: Sequence[Any]


def is_frame(obj: object) -> bool:
    """Whether `obj` is a pandas or Polars frame, or an Arrow table or record batch."""
    return _is_pandas(obj) or _is(obj, "polars", "DataFrame", "LazyFrame") or _is_arrow(obj)


def column_names(frame: Any) -> list[Any]:
    """The names by position. They may repeat, and in pandas they need not be strings."""
    if _is(frame, "polars", "LazyFrame"):
        raise EvidenceError("A Polars LazyFrame has no rows yet. Call its collect() first.")
    if not is_frame(frame):
        raise EvidenceError(f"Expected a pandas or Polars DataFrame or an Arrow table, not {type(frame).__name__}.")
    return list(frame.column_names if _is_arrow(frame) else frame.columns)


def read_column(frame: Any, position: int) -> Column:
    if _is_pandas(frame):
        return _from_pandas(frame.iloc[:, position])
    if _is_arrow(frame):
        return _from_arrow(frame.column(position))
    series = frame.to_series(position)
    if series.dtype == sys.modules["polars"].Object:
        return _from_objects(series.to_list())
    return _from_arrow(series.to_arrow())


def read_numeric(frame: Any, position: int) -> np.ndarray | None:
    """A column as float64 with NaN for a null, or None unless each cell is a number or plainly spells one."""
    try:
        if _is_pandas(frame):
            series = frame.iloc[:, position]
            return series.to_numpy(np.float64, na_value=np.nan) if series.dtype.kind in "biuf" else None
        cells = frame.column(position) if _is_arrow(frame) else frame.to_series(position).to_arrow()
        return np.asarray(cells.cast("float64").to_numpy(zero_copy_only=False))
    except (ValueError, NotImplementedError):
        return None


def declared_categories(frame: Any, position: int) -> list[Any] | None:
    """Those of a pandas categorical or a Polars enum, in order."""
    if _is_pandas(frame):
        return read_column(frame, position).values if frame.dtypes.iloc[position] == "category" else None  # type: ignore[return-value]
    is_enum = not _is_arrow(frame) and isinstance(frame.dtypes[position], sys.modules["polars"].Enum)
    return frame.dtypes[position].categories.to_list() if is_enum else None


def index_names(frame: Any) -> list[Any]:
    """The names of the levels of a pandas index."""
    return [name for name in frame.index.names if name is not None] if _is_pandas(frame) else []


def is_from_pandas(frame: Any) -> bool:
    """pandas leaves its mark in the Arrow tables and the Parquet files that it makes."""
    return _is_pandas(frame) or (_is_arrow(frame) and b"pandas" in (frame.schema.metadata or ()))


def slice_rows(frame: Any, start: int, stop: int) -> Any:
    if start == 0 and stop >= len(frame):
        return frame
    return frame.iloc[start:stop] if _is_pandas(frame) else frame.slice(start, stop - start)


def with_columns(
    frame: Any, labelled: Mapping[str, Column], names: Sequence[str], numbers: np.ndarray, flags: np.ndarray
) -> Any:
    """A new frame of the same kind, with more columns: the `labelled` ones, whose values are all texts or all Booleans,
    and then under `names` one for each row of `numbers` and one for `flags`.

    They are added together, since each addition takes time in the number of columns that the frame has by then.
    """
    labels = {name: _to_arrow(column) for name, column in labelled.items()}
    if _is_pandas(frame):
        pandas = sys.modules["pandas"]
        parts = [
            pandas.DataFrame({name: _to_pandas(cells) for name, cells in labels.items()}, frame.index),
            pandas.DataFrame(numbers.T, frame.index, names[:-1], copy=False),
            pandas.DataFrame(flags[:, None], frame.index, names[-1:], copy=False),
        ]
        result = pandas.concat([frame, *(parts if labels else parts[1:])], axis=1)
        result.columns.name, result.attrs = frame.columns.name, frame.attrs
        return result
    names = [*labels, *names]
    if _is_arrow(frame):
        pyarrow = sys.modules["pyarrow"]
        arrays = [*labels.values(), *map(pyarrow.array, numbers), pyarrow.array(flags)]
        fields = [*frame.schema, *(pyarrow.field(name, array.type) for name, array in zip(names, arrays, strict=True))]
        return type(frame).from_arrays([*frame.columns, *arrays], schema=pyarrow.schema(fields, frame.schema.metadata))
    return frame.hstack(list(map(sys.modules["polars"].Series, names, [*labels.values(), *numbers, flags])))


def _to_arrow(column: Column) -> Any:
    import pyarrow

    return pyarrow.array(column.values).take(pyarrow.array(column.indices, mask=column.indices < 0))


def _to_pandas(cells: Any) -> Any:
    dtype = "boolean" if cells.type == "bool" else object
    return sys.modules["pandas"].array(cells.to_numpy(zero_copy_only=False), dtype)


def describe_row(frame: Any, position: int, first_row: int) -> str:
    """A row's number, and its label in a pandas index if that says something else."""
    number = first_row + position
    if _is_pandas(frame):
        (label,) = frame.index[position : position + 1].tolist()
        if not (isinstance(label, int) and label in (position, number)):
            return f"Row {number} (index {label!r})"
    return f"Row {number}"


def _is(obj: object, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(obj, tuple(getattr(library, name, ()) for name in classes))


def _is_pandas(obj: object) -> bool:
    return _is(obj, "pandas", "DataFrame")


def _is_arrow(obj: object) -> bool:
    return _is(obj, "pyarrow", "Table", "RecordBatch")


def _from_pandas(series: Any) -> Column:
    pandas = sys.modules["pandas"]
    if isinstance(series.dtype, pandas.CategoricalDtype):
        indices, values = series.array.codes, series.array.categories
    elif isinstance(series.dtype, pandas.ArrowDtype) or getattr(series.dtype, "storage", None) == "pyarrow":
        return _from_arrow(series.array.__arrow_array__())
    elif series.dtype == object and pandas.api.types.infer_dtype(series) not in ("string", "boolean", "integer"):
        return _from_objects(np.where(series.isna(), None, series))
    else:
        indices, values = series.factorize()
    # As a Python float, the float32 0.1 would be spelled 0.10000000149011612.
    return Column(indices, list(values.to_numpy()) if values.dtype.kind == "f" else values.tolist())


def _from_arrow(array: Any) -> Column:
    import pyarrow

    if pyarrow.types.is_null(array.type):
        return Column(np.full(len(array), -1, np.int8), [])
    if not pyarrow.types.is_dictionary(array.type):
        try:
            array = array.dictionary_encode()
        except pyarrow.ArrowNotImplementedError:
            return _from_objects(array.to_pylist())
    parts: list[np.ndarray] = []
    values: list[Any] = []
    dictionary, start = None, 0
    for chunk in getattr(array, "chunks", [array]):
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary, start = chunk.dictionary, len(values)
            floating = pyarrow.types.is_floating(dictionary.type)
            values.extend(dictionary.to_numpy(zero_copy_only=False) if floating else dictionary.to_pylist())
        if len(chunk):
            parts.append(_arrow_indices(chunk.indices, start, np.min_scalar_type(-1 - len(values))))
    return Column(np.concatenate([np.empty(0, np.int8), *parts]), values)


def _arrow_indices(indices: Any, start: int, dtype: np.dtype) -> np.ndarray:
    """`indices + start`, with -1 for null. Arrow's own fill_null branches on each row and is several times slower."""
    import pyarrow

    unmasked = pyarrow.Array.from_buffers(indices.type, len(indices), [None, indices.buffers()[1]], 0, indices.offset)
    result: np.ndarray = unmasked.to_numpy().astype(dtype) + start
    if indices.null_count:
        result |= -indices.is_null().to_numpy(zero_copy_only=False).view(np.int8)
    return result


def _from_objects(cells: Iterable[Any]) -> Column:
    """Keeps apart True, 1 and 1.0, which are equal as keys but may spell different labels."""
    seen: dict[tuple[type, Any], int] = {}
    indices = []
    values: list[Any] = []
    for cell in cells:
        try:
            index = seen.setdefault((type(cell), cell), len(seen))
        except TypeError:
            index = seen.setdefault((type(cell), id(cell)), len(seen))
        if index == len(values):
            values.append(cell)
        indices.append(index)
    return Column(np.array(indices, dtype=np.intp), values)
