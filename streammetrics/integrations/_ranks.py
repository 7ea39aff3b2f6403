"""Merging an accumulator over the ranks of a job, given their framework's all-gather."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ..core.accumulator import Accumulator, from_bytes
from ..errors import InputError, MergeError

A = TypeVar("A", bound=Accumulator)
AllGather = Callable[[Any], Any]  # from this rank's vector to an array with a row for each rank

_STATE, _REFUSAL, _FAILURE = b"s", b"r", b"f"  # the first byte of what a rank sends


def merged_over_ranks(acc: A, all_gather: AllGather) -> A:
    """Return a new accumulator with the rows of every rank. All ranks raise if one does."""
    total = acc.empty()
    for rank, share in enumerate(_shares_of_all(acc, all_gather)):
        try:
            total.merge(share)
        except MergeError as error:
            raise MergeError(f"Rank {rank}'s accumulator does not fit. {error}") from None
    return total


def _shares_of_all(acc: Accumulator, all_gather: AllGather) -> Iterator[Accumulator]:
    """Yield each rank's accumulator. Nothing is raised until all the talking is done, so that none is left waiting."""
    try:
        own = acc.copy()
        sent = _STATE + own.to_bytes()
    except Exception as error:
        refused = isinstance(error, InputError)
        text = (str(error) if refused else repr(error)).encode(errors="backslashreplace")
        messages = _exchange((_REFUSAL if refused else _FAILURE) + text, all_gather)
        if refused:
            raise _error_in(messages) from None
        raise
    messages = _exchange(sent, all_gather)
    if not all(message.startswith(_STATE) for message in messages):
        raise _error_in(messages)
    for message in messages:
        yield own if message == sent else from_bytes(message[1:])  # parsing is most of the work


def _error_in(messages: list[bytes]) -> Exception:
    faults = {rank: message for rank, message in enumerate(messages) if not message.startswith(_STATE)}
    kind = InputError if all(message.startswith(_REFUSAL) for message in faults.values()) else RuntimeError
    return kind("\n".join(f"On rank {rank}: {message[1:].decode()}" for rank, message in faults.items()))


def _exchange(data: bytes, all_gather: AllGather) -> list[bytes]:
    """Return every rank's `data`. A collective takes arrays of one size, so the sizes go first."""
    # They go as bytes too, since JAX would cut an int64 to 32 bits.
    sizes = np.ascontiguousarray(all_gather(np.array([len(data)], np.int64).view(np.uint8))).view(np.int64)[:, 0]
    padded = np.frombuffer(bytearray(data).ljust(sizes.max(), b"\0"), np.uint8)
    return [row[:size].tobytes() for row, size in zip(all_gather(padded), sizes, strict=True)]
