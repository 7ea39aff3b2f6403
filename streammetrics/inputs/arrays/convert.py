"""Lists, NumPy, torch, JAX, pandas, polars and Arrow to columns, with no copy where none is needed.

Libraries are recognised by their types' modules, so none is imported unless the caller has done so.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import count, pairwise
from typing import Any

import numpy as np

from ...errors import InputError
from .column import BFLOAT16, Array, Column, plain, widened


class Ragged(InputError):
    """Nested lists of unequal lengths, which only some readers take."""

    def __init__(self, argument: str, *_: Any) -> None:
        super().__init__("has rows of different lengths. Give every row the same number of values.", argument)

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


class ByName(InputError):
    """Dicts, which only readers of class scores take."""


def to_column(value: Any, argument: str) -> Column:
    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        return Column(np.array(value))
    if isinstance(value, str | bytes):  # an array of text would lose a last NUL
        return Column(np.zeros((), np.int64), [plain(value)])
    try:
        return _converter(value)(value, argument)
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError, RuntimeError, KeyError) as error:
        problem = f"is a {type(value).__name__} that cannot be read ({error}). Give an array of numbers or strings."
        raise InputError(problem, argument) from error


def to_row_column(value: Any, argument: str) -> Column:
    """Weights or keys, which for sequences of different lengths may come as such sequences too."""
    try:
        return to_column(value, argument)
    except Ragged:
        parts = [to_column(item, argument).flat() for item in to_lists(value)]
    column = joined([part for part in parts if part.values.size] or parts, np.concatenate)
    return column._replace(lengths=np.array([part.values.size for part in parts]))


def _converter(value: Any) -> Callable[[Any, str], Column]:
    if isinstance(value, np.ndarray):
        return _from_numpy
    if isinstance(value, list | tuple):
        return _from_list
    if hasattr(type(value), "toArray"):  # Spark's vectors
        return lambda vector, argument: _from_numpy(vector.toArray(), argument)
    libraries = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((_CONVERTERS[name] for name in libraries if name in _CONVERTERS), _from_other)


def _from_other(value: Any, argument: str) -> Column:
    return _from_numpy(np.asarray(value), argument)


def unwrapped(value: Any) -> Array | None:
    """Return an array or a CPU tensor as an array, if that is free."""
    if type(value) is np.ndarray:
        return value
    if type(value) is getattr(sys.modules.get("torch"), "Tensor", None) and value.is_cpu:
        torch = sys.modules["torch"]
        with suppress(TypeError, RuntimeError):  # a dtype or a layout that NumPy lacks
            if value.requires_grad:
                value = value.detach()
            array: Array = (
                value.view(torch.int16).numpy().view(BFLOAT16) if value.dtype is torch.bfloat16 else value.numpy()
            )
            return array
    return None


def to_lists(value: Any) -> Any:
    """Plain nested Python lists, for input whose rows differ in length. A sparse row is a dict of its entries."""
    if type(value) in (list, tuple, dict, str, int):
        return value
    if (parts := sparse_parts(value)) is not None:
        edges, columns, values = (part.tolist() for part in parts[1:])
        return [dict(zip(columns[start:stop], values[start:stop], strict=True)) for start, stop in pairwise(edges)]
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, range):
        return list(value)
    return value.to_numpy().tolist() if hasattr(value, "to_numpy") else value


def sparse_parts(value: Any) -> tuple[tuple[int, int], Array, Array, Array] | None:
    """Return the shape of a SciPy or torch sparse matrix, and as in CSR its rows' edges, sorted columns and values."""
    library = type(value).__module__
    if library.startswith("scipy.sparse") and value.ndim == 2:
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix.shape, matrix.indptr, matrix.indices, matrix.data
    if library == "torch" and "sparse" in str(getattr(value, "layout", "")) and value.ndim == 2 == value.sparse_dim():
        matrix = value.detach().to_sparse_coo().coalesce().cpu()
        values = widened(_from_torch(matrix.values(), "").values)
        rows, columns = matrix.indices().numpy()[:, values != 0]
        return tuple(value.shape), rows.searchsorted(np.arange(len(value) + 1)), columns, values[values != 0]
    return None


def _from_numpy(array: Array, argument: str) -> Column:
    if type(array) is not np.ndarray:
        masked = np.ma.getmaskarray(array) if np.ma.is_masked(array) else None
        return _from_numpy(np.asarray(array), argument)._replace(masked=masked)
    kind = array.dtype.kind
    if kind == "V" and array.dtype == BFLOAT16:
        return Column(array)
    if kind in "biufM" and array.dtype.isbuiltin != 2:
        if not (array.dtype.isnative and array.flags.aligned):
            array = array.astype(array.dtype.newbyteorder("="))
        return Column(array.astype(np.float64) if array.itemsize > 8 else array)
    if kind in "OUST":
        return _from_objects(array.ravel().tolist(), array.shape, argument)
    if array.dtype.name == "bfloat16":
        return Column(array.view(BFLOAT16))
    if array.dtype.name.startswith("float"):  # the 8-bit floats of JAX
        return Column(array.astype(np.float32))
    raise InputError(f"has the dtype {array.dtype}. Give real numbers or strings.", argument)


def _from_list(items: Any, argument: str) -> Column:
    if len(items) and isinstance(items[0], str):
        return _from_objects(items, (len(items),), argument)
    try:
        if len(items) and (isinstance(items[0], np.ma.MaskedArray) or _is_foreign(items[0])):
            return _stacked([to_column(item, argument) for item in items], 0)
        array = np.asarray(items)
    except TypeError:  # NumPy cannot read scalars of JAX's own dtypes
        return _stacked([to_column(item, argument) for item in items], 0)
    except InputError:
        raise
    except ValueError:
        if any(plain(item) is None for item in items):
            return _from_objects(items, (len(items),), argument)
        raise Ragged(argument) from None
    # NumPy would turn ["a", nan] into ["a", "nan"], and [1, "a"] into ["1", "a"].
    # It would also round the large integers in [2**60 + 1, nan].
    rounded = array.dtype == np.float64 and (np.isfinite(array) & (np.abs(array) >= 2.0**53)).any()
    return _from_numpy(np.array(items, object) if rounded or array.dtype.kind in "US" else array, argument)


def _is_foreign(item: Any) -> bool:
    """Whether this is a torch tensor, a JAX array or a Spark vector."""
    return any(hasattr(type(item), name) for name in ("detach", "block_until_ready", "toArray"))


def _from_objects(items: Any, shape: tuple[int, ...], argument: str) -> Column:
    if len(items) and _is_foreign(items[0]):
        items = _unwrapped_items(items, argument)
    places: defaultdict[Any, int] = defaultdict(count().__next__)
    with suppress(TypeError):  # lists and arrays have no hash
        try:  # bytes are a third quicker to collect
            codes = np.frombuffer(bytearray(map(places.__getitem__, items)), np.uint8).astype(np.int64)
        except ValueError:  # over 256 distinct items
            codes = np.fromiter(map(places.__getitem__, items), np.int64, len(items))
        others = [item for item in places if type(item) is not str]
        if any(map(_is_foreign, others)):
            return _from_objects(_unwrapped_items(items, argument), shape, argument)
        if any(getattr(item, "tzinfo", None) for item in others):  # an hour that repeats equals its twin
            return Column(np.arange(len(items)).reshape(shape), [plain(item) for item in items])
        if not any(isinstance(item, tuple) for item in others):
            return Column(codes.reshape(shape), [plain(item) for item in places])
    if any(map(_is_foreign, items)):
        return _from_objects(_unwrapped_items(items, argument), shape, argument)
    if any(isinstance(item, Mapping) for item in items):
        raise ByName('holds dicts. Give numbers or strings; a Ranking reads scores by id with input="ids".', argument)
    nested = [item for item in items if isinstance(item, list | tuple | np.ndarray)]
    if not nested:
        kinds = ", ".join(sorted({type(item).__name__ for item in items}))
        raise InputError(f"holds values of type {kinds}. Give an array or a list of numbers or strings.", argument)
    # A null row of a list-valued column is a row of missing values.
    blank = np.full(np.shape(nested[0]), np.nan, _float_type(nested[0]))
    rows = [blank if plain(item) is None else item for item in items]
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        raise Ragged(argument)
    return _from_list(rows, argument).changed(lambda values: values.reshape(shape + values.shape[1:]))


def _unwrapped_items(items: Any, argument: str) -> list[Any]:
    return [widened(to_column(item, argument).values)[()] if _is_foreign(item) else item for item in items]


def _float_type(row: Any) -> Any:
    return row.dtype if isinstance(row, np.ndarray) and row.dtype.kind == "f" else float


def _stacked(columns: list[Column], axis: int) -> Column:
    return joined(columns, partial(np.stack, axis=axis))


def joined(columns: Sequence[Column], join: Callable[[list[Array]], Array]) -> Column:
    """Return one column made of several, whose arrays `join` stacks or concatenates."""
    if any(column.names is not None for column in columns):
        objects = [
            widened(column.values).astype(object)
            if column.names is None
            else np.array(column.names, object)[column.values]
            for column in columns
        ]
        stacked = _from_numpy(join(objects), "")
    elif len({column.values.dtype for column in columns}) > 1:
        stacked = Column(join([widened(column.values) for column in columns]))
    else:
        stacked = Column(join([column.values for column in columns]))
    if all(column.masked is None for column in columns):
        return stacked
    masks = [np.zeros(column.values.shape, bool) if column.masked is None else column.masked for column in columns]
    return stacked._replace(masked=join(masks))


def _from_frame(header: Any, columns: Any, argument: str) -> Column:
    parts = [to_column(column, argument) for column in columns]
    if not parts:
        return Column(np.empty((0, 0)))
    if any(part.values.ndim != 1 for part in parts):
        raise InputError("is a data frame with a list-valued column. Give that column alone.", argument)
    return _stacked(parts, 1)._replace(header=[plain(name) for name in header])


def _from_torch(tensor: Any, argument: str) -> Column:
    torch = sys.modules["torch"]
    tensor = tensor.detach()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.dtype == torch.bfloat16:
        return Column(tensor.view(torch.int16).numpy(force=True).view(BFLOAT16))
    if tensor.is_floating_point() and tensor.element_size() == 1:
        tensor = tensor.float()
    return _from_numpy(tensor.numpy(force=True), argument)


def _from_arrow(array: Any, argument: str) -> Column:
    pa = sys.modules["pyarrow"]
    if isinstance(array, pa.Table | pa.RecordBatch):
        return _from_frame(array.column_names, array.columns, argument)
    if isinstance(array, pa.Scalar):
        return to_column(array.as_py(), argument)
    kind, is_ = array.type, pa.types
    if isinstance(getattr(kind, "value_type", kind), pa.BaseExtensionType):  # its storage is not what it means
        raise InputError(f"has the Arrow extension type {kind}. Convert it to numbers, strings or times.", argument)
    if is_.is_string(kind) or is_.is_large_string(kind) or is_.is_string_view(kind):
        array = (array.cast(pa.large_string()) if is_.is_string_view(kind) else array).dictionary_encode()
    if isinstance(array, pa.ChunkedArray):
        try:
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # dictionaries with a null, or too many for one index
            return joined([_from_arrow(chunk, argument) for chunk in array.chunks], np.concatenate)
    if is_.is_dictionary(array.type):
        names = [*map(plain, array.dictionary.to_pylist()), *[None] * bool(array.null_count)]
        codes = array.indices.cast(pa.int64()).fill_null(len(names) - 1) if array.null_count else array.indices
        return Column(codes.to_numpy(), names)
    if is_.is_list(kind) or is_.is_large_list(kind) or is_.is_fixed_size_list(kind):
        lengths = set(array.value_lengths().unique().to_pylist())
        if len(lengths - {None}) > 1:
            raise Ragged(argument)
        if len(lengths) == 1 and None not in lengths:
            shape = (len(array), *lengths)
            return _from_arrow(array.flatten(), argument).changed(lambda flat: flat.reshape(shape + flat.shape[1:]))
    elif array.null_count and (is_.is_integer(kind) or is_.is_boolean(kind)):
        # NumPy would get floats, which cannot hold every integer.
        filled = array.fill_null(False if is_.is_boolean(kind) else 0).to_numpy(zero_copy_only=False)
        return Column(filled, masked=array.is_null().to_numpy(zero_copy_only=False))
    return _from_numpy(array.to_numpy(zero_copy_only=False), argument)


def _from_pandas(series: Any, argument: str) -> Column:
    pd = sys.modules["pandas"]
    if isinstance(series, pd.DataFrame):
        dtypes = set(series.dtypes)
        if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
            return _from_numpy(series.to_numpy(), argument)._replace(header=list(map(plain, series.columns)))
        return _from_frame(series.columns, (column for _, column in series.items()), argument)
    if not hasattr(series, "dtype"):
        return _from_objects([series], (), argument)
    array = getattr(series, "array", series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(array.codes % (len(array.categories) + np.ones(1, int)), [*map(plain, array.categories), None])
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return _from_numpy(array.tz_convert(None).to_numpy(), argument)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__(), argument)
    if not isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf" and hasattr(series.dtype, "numpy_dtype"):
        return Column(array.to_numpy(series.dtype.numpy_dtype, na_value=0), masked=np.asarray(array.isna()))
    return _from_numpy(np.asarray(series), argument)


def _from_polars(series: Any, argument: str) -> Column:
    pl = sys.modules["polars"]
    if isinstance(series, pl.DataFrame):
        return _from_frame(series.columns, series.get_columns(), argument)
    if not isinstance(series, pl.Series):
        raise InputError(f"is a polars {type(series).__name__}. Give a Series or a DataFrame.", argument)
    if (
        series.dtype.is_float()
        or series.dtype.is_temporal()
        or (series.dtype in (pl.Int64, pl.Int32) and not series.has_nulls())
    ):
        return _from_numpy(series.to_numpy(), argument)
    inner = series.dtype
    while hasattr(inner, "inner"):
        inner = inner.inner
    if type(inner).__name__ not in ("Object", "Int128", "UInt128") and find_spec("pyarrow"):  # Arrow lacks these
        return _from_arrow(series.to_arrow(), argument)
    return _from_objects(series.to_list(), (len(series),), argument)


_CONVERTERS: dict[str, Callable[[Any, str], Column]] = {
    "torch": _from_torch,
    "pyarrow": _from_arrow,
    "pandas": _from_pandas,
    "polars": _from_polars,
    "scipy": lambda matrix, argument: _from_numpy(matrix.toarray(), argument),
}
