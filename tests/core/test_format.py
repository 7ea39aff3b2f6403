"""Saved states come back the same, and damaged ones get a FormatError."""

import errno
import io
import os
import pickle
import random
import struct
import tracemalloc
import zlib

import pytest

import streammetrics as sm

from .subjects import SUBJECTS, empty, filled

everything = pytest.mark.parametrize("name", SUBJECTS)
HEADER = 20  # magic, version, and the length of the body


def resealed(data, body):
    """`data` with another body, and the length and checksum to match."""
    start = data[: HEADER - 8] + struct.pack("<Q", len(body)) + body
    return start + struct.pack("<I", zlib.crc32(start))


@everything
def test_round_trips(name, tmp_path):
    for subject in (empty(name), filled(name), filled(name, weighted=True)):
        subject.save(tmp_path / "state")
        for copy in (
            sm.load(str(tmp_path / "state")),
            sm.from_bytes(memoryview(subject.to_bytes())),
            pickle.loads(pickle.dumps(subject)),
            filled(name, 9).load_state_dict(subject.state_dict()),
        ):
            assert type(copy) is type(subject) and copy == subject
            assert copy.merge(filled(name, 5)) == subject + filled(name, 5)
    assert os.listdir(tmp_path) == ["state"]


def test_state_dict_passes_torchs_safe_loader():
    torch, file, subject = pytest.importorskip("torch"), io.BytesIO(), filled("everything")
    torch.save({"metrics": subject.state_dict()}, file)
    file.seek(0)
    assert subject.empty().load_state_dict(torch.load(file, weights_only=True)["metrics"]) == subject


def test_every_cut_and_every_altered_byte():
    data = filled("groups").to_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :], data + data[at:]):
            with pytest.raises(sm.FormatError):
                sm.from_bytes(damaged)


@pytest.mark.parametrize("data", [b"", b"PK\x03\x04" * 9, pickle.dumps(sm.Mean()), "text", None, {}])
def test_foreign_data(data):
    with pytest.raises(sm.FormatError):
        sm.from_bytes(data)
    with pytest.raises(sm.FormatError):
        sm.Mean().load_state_dict(data)


def test_newer_data():
    data = sm.Mean().to_bytes()
    body = data[HEADER:-4]
    with pytest.raises(sm.FormatError, match=r"version 99.*Upgrade"):
        sm.from_bytes(resealed(data[:8] + struct.pack("<I", 99), body))
    with pytest.raises(sm.FormatError, match="unknown type 'Mode'"):
        sm.from_bytes(resealed(data, body.replace(b"Mean", b"Mode")))
    with pytest.raises(sm.FormatError, match="later version"):
        sm.from_bytes(resealed(data, body.replace(b"ignore", b"colour")))


def mutated(body, rng):
    body, at = bytearray(body), rng.randrange(len(body))
    match rng.randrange(5):
        case 0:
            body[at] ^= 1 << rng.randrange(8)
        case 1:
            body[at] = rng.choice(b'\x00\x01\xff\x7f019-["')
        case 2:
            body[at : at + 8] = struct.pack("<q", rng.choice([0, 1, -1, 2**31, 2**40, 2**63 - 1, -(2**63)]))
        case 3:
            del body[at : at + rng.choice([4, 8, 16])]
        case 4:
            source = rng.randrange(len(body))
            body[at : at + 8] = body[source : source + 8]
    return bytes(body)


@everything
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damage_behind_a_good_checksum(name):
    """It is refused, or gives a state that reads and merges. Its numbers are anyone's guess."""
    rng, original = random.Random(0), filled(name, n=6)
    data, refused, rounds = original.to_bytes(), 0, int(os.environ.get("STREAMMETRICS_FUZZ_ROUNDS", 100))
    tracemalloc.start()
    try:
        for _ in range(rounds):
            try:
                subject = sm.from_bytes(resealed(data, mutated(data[HEADER:-4], rng)))
            except sm.FormatError:
                refused += 1
                continue
            subject.compute()
            try:
                sm.from_bytes((subject + subject + original).to_bytes())
            except sm.MergeError:  # a setting was hit, or a count too large to double
                assert subject.empty() + subject == subject
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert rounds // 10 < refused < rounds


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    filled("mean").save(tmp_path / "state")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*state"):
        filled("mean", 1).save(tmp_path / "state")
    assert sm.load(tmp_path / "state") == filled("mean")
    assert os.listdir(tmp_path) == ["state"]
