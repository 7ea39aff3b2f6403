import math
import subprocess
import sys

import numpy as np
import pytest

import streammetrics as sm

from .rows import EXAMPLES, SCORES, one_pass, pretended_gpu, scored, table

torch = pytest.importorskip("torch")
dist = torch.distributed

from streammetrics.integrations.torch import Checkpoint, EvalSampler, sync  # noqa: E402


def uneven_shards(rank):
    rows = table()
    mine = [slice(0, 1), slice(0, 0), slice(1, None)][rank]
    truth, weight = rows["label"][mine], rows["weight"][mine]
    labels = sm.ConfusionMatrix().update(truth, rows["guess"][mine], weight)
    scores = scored().update(truth, np.column_stack([rows[name] for name in SCORES])[mine], weight)
    with torch.inference_mode():
        return sync(labels).to_bytes(), sync(scores).to_bytes(), labels.count


def test_ranks_that_are_empty_uneven_or_saw_other_labels_give_the_bytes_of_one_pass(on_ranks):
    whole = one_pass("weighted labels").to_bytes(), one_pass("scores").to_bytes()
    assert on_ranks(uneven_shards) == [(*whole, 1), (*whole, 0), (*whole, 1499)]


def sync_update_sync(rank):
    mean = sm.Mean().update([rank])
    first = sync(mean)
    if rank == 0:
        mean.compute()  # on one rank alone: this would hang if it communicated
    return first.count, sync(mean.update([10])).total(), sync(sm.Mean()).count


def test_syncing_twice_counts_each_row_once(on_ranks):
    assert on_ranks(sync_update_sync) == [(3, 33, 0)] * 3


def mismatched(rank):
    odd = rank == 1
    messages = []
    for accumulator in (
        sm.TopK(2 if odd else 5),
        sm.LogLoss() if odd else sm.Mean(),
        sm.TopK(1) if rank == 0 else sm.TopK(1).update([0], np.ones((1, 3 if odd else 4))),
    ):
        with pytest.raises(sm.MergeError) as caught:
            sync(accumulator)
        messages.append(str(caught.value))
    return messages, sync(sm.Mean().update([1])).count


def test_a_mismatch_raises_on_every_rank_and_the_group_lives_on(on_ranks):
    for rank, ((setting, kind, columns), count) in enumerate(on_ranks(mismatched)):
        assert f"Rank {0 if rank == 1 else 1}" in setting and "2" in setting and "5" in setting
        assert "LogLoss" in kind and "Mean" in kind
        assert "3 here and 4 there" in columns
        assert count == 3


class Failing(sm.Mean):
    """Raises once when it is saved, as after a batch that `non_blocking=True` refused."""

    errors = []

    def to_bytes(self):
        if self.errors and (error := self.errors.pop()):
            raise error
        return super().to_bytes()


def with_late_errors(rank, errors):
    mean = Failing().update([rank])
    Failing.errors.append(errors.get(rank))
    with pytest.raises(Exception) as caught:
        sync(mean)
    return caught.type, str(caught.value), sync(mean).count


def test_a_late_error_on_some_ranks_is_raised_on_all_and_the_rows_stay(on_ranks):
    errors = {1: sm.InputError("is NaN.", "y_pred", 3), 2: sm.InputError("\ud800é")}
    message = "On rank 1: y_pred row 3 is NaN.\nOn rank 2: \\ud800é"
    assert on_ranks(with_late_errors, errors) == [(sm.InputError, message, 3)] * 3
    others = (RuntimeError, "On rank 0: MemoryError('full')", 3)
    assert on_ranks(with_late_errors, {0: MemoryError("full")}) == [(MemoryError, "full", 3), others, others]


def with_a_bad_batch(rank):
    with pretended_gpu():
        mean = sm.Mean().update(torch.ones(2), non_blocking=True)
        mean.update(torch.tensor([math.nan if rank == 1 else 1.0]), non_blocking=True)
        with pytest.raises(sm.InputError, match=r"^On rank 1: .*NaN"):
            sync(mean)
        return sync(mean).count


def test_a_batch_that_was_refused_without_waiting_stops_every_rank_once(on_ranks):
    assert on_ranks(with_a_bad_batch) == [8] * 3


def in_a_subgroup(rank):
    group, mean = dist.new_group([0, 2]), sm.Mean().update([10**rank])
    try:
        return sync(mean, group).total()
    except sm.InputError as error:
        return str(error)


def test_a_subgroup_merges_its_members_only(on_ranks):
    first, outsider, last = on_ranks(in_a_subgroup)
    assert first == last == 101
    assert "does not include rank 1" in outsider


class Unpicklable(sm.Mean):
    def __reduce__(self):
        raise AssertionError("pickled")


def without_pickle(rank):
    return sync(Unpicklable().update([rank])).total()


def test_sync_does_not_pickle(on_ranks):
    assert on_ranks(without_pickle) == [3] * 3


def saved_on_two_ranks(rank, folder):
    from torch.distributed import checkpoint

    pair = dist.new_group([0, 1])
    if rank < 2:
        mean = sm.Mean().update([1] * 10 if rank == 0 else [5] * 30)
        checkpoint.save({"m": Checkpoint(mean, pair)}, checkpoint_id=folder / "merged", process_group=pair)
        checkpoint.save({"m": mean}, checkpoint_id=folder / "plain", process_group=pair)


def resumed(rank, folder, wrapped=True):
    from torch.distributed import checkpoint

    mean = sm.Mean().update([99])
    try:
        checkpoint.load({"m": Checkpoint(mean) if wrapped else mean}, checkpoint_id=folder)
    except sm.InputError as error:
        return "integrations.torch.Checkpoint" in str(error) and "refused"
    total = sync(mean) if wrapped else mean
    return total.count, total.mean()


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_of_two_ranks_resumes_on_one_and_on_three(on_ranks, tmp_path):
    from torch.distributed import checkpoint

    on_ranks(saved_on_two_ranks, tmp_path)
    assert [resumed(0, tmp_path / "merged"), *on_ranks(resumed, tmp_path / "merged")] == [(40, 4)] * 4
    assert on_ranks(resumed, tmp_path / "merged", False) == [(40, 4), "refused", "refused"]
    assert resumed(0, tmp_path / "plain", False) == resumed(0, tmp_path / "plain") == "refused"
    assert on_ranks(resumed, tmp_path / "plain", False).count("refused") >= 2
    assert on_ranks(resumed, tmp_path / "plain") == ["refused"] * 3
    # Releases before this one did not say whose rows they saved.
    checkpoint.save({"m": {"streammetrics": sm.Mean().update([2, 4]).to_bytes()}}, checkpoint_id=tmp_path / "old")
    assert on_ranks(resumed, tmp_path / "old") == on_ranks(resumed, tmp_path / "old", False) == [(2, 3)] * 3


def state_dicts(rank):
    mean = sm.Mean().update([10**rank])
    assert sm.Mean().load_state_dict(mean.state_dict()) == mean
    return mean.state_dict(), sync(mean).state_dict(), sync(mean).update([0]).state_dict()


def test_a_lone_process_loads_a_synced_state_and_one_ranks_rows_only_on_request(on_ranks, tmp_path):
    torch.save(on_ranks(state_dicts), tmp_path / "saved.pt")
    own, synced, updated_since = zip(*torch.load(tmp_path / "saved.pt", weights_only=True), strict=True)
    assert sm.Mean().load_state_dict(synced[0]).total() == 111 and synced[0] == synced[2]
    for saved in (own[0], updated_since[0]):
        with pytest.raises(sm.InputError, match=r"rank 0 of 3.*strict=False"):
            sm.Mean().load_state_dict(saved)
    assert sum(sm.Mean().load_state_dict(saved, strict=False) for saved in own).total() == 111


def test_with_no_process_group_sync_copies():
    mean = sm.Mean().update([1, 2])
    assert sync(mean) == mean
    assert (sync(mean).update([3]).count, mean.count) == (3, 2)
    assert math.isnan(sync(sm.Mean()).mean())
    with pytest.raises(sm.InputError, match="Rolling"):
        sync(sm.Rolling(sm.Mean(), 5))


@pytest.mark.skipif(not (torch.cuda.is_available() and dist.is_nccl_available()), reason="NCCL needs a GPU")
def test_sync_on_nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(on_nccl, ((tmp_path / "store").as_uri(),), torch.cuda.device_count())


def on_nccl(rank, store):
    ranks, rows = torch.cuda.device_count(), table()
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", store, world_size=ranks, rank=rank)
    mine = sm.ConfusionMatrix().update(*(rows[name][rank::ranks] for name in ("label", "guess", "weight")))
    assert sync(mine) == one_pass("weighted labels")
    dist.destroy_process_group()


@pytest.mark.parametrize("rows", [0, 1, 5, 8, 9])
def test_the_sampler_gives_each_row_to_one_rank(rows):
    samplers = [EvalSampler(range(rows), 4, rank) for rank in range(4)]
    assert sorted(row for sampler in samplers for row in sampler) == list(range(rows))
    assert [len(sampler) for sampler in samplers] == [len(list(sampler)) for sampler in samplers]
    assert list(EvalSampler(range(rows))) == list(range(rows))


def test_five_rows_on_four_ranks_are_not_padded():
    rows = list(zip([1, 1, 1, 0, 0], [1] * 5, strict=True))
    loaders = [torch.utils.data.DataLoader(rows, 2, sampler=EvalSampler(rows, 4, rank)) for rank in range(4)]
    assert sum(sm.ConfusionMatrix().update(*batch) for loader in loaders for batch in loader).accuracy() == 3 / 5


def sampled(rank, sampler):
    sampler.set_epoch(3)
    return list(sampler)


def test_a_sampler_made_before_the_process_group_still_follows_it(on_ranks):
    assert on_ranks(sampled, EvalSampler(range(4))) == [[0, 3], [1], [2]]


@pytest.mark.parametrize("arguments", [(2, 2), (2, -1), (0, 0), (2, None), (None, 0)])
def test_the_sampler_refuses_an_impossible_rank(arguments):
    with pytest.raises(sm.InputError, match=r"rank|num_replicas"):
        EvalSampler(range(5), *arguments)


def test_the_example():
    done = subprocess.run([sys.executable, EXAMPLES / "torch_ddp.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.partition("1000 rows on 3 ranks: accuracy ")[2]) > 0.6  # chance is 0.25
