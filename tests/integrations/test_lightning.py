import csv
import warnings

import pytest

import streammetrics as sm

from .rows import example, pretended_gpu

lightning = pytest.importorskip("lightning")

import torch  # noqa: E402
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint, OnExceptionCheckpoint  # noqa: E402

from streammetrics.integrations.lightning import MetricsCallback  # noqa: E402
from streammetrics.integrations.torch import EvalSampler  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning:lightning")

generator = torch.Generator().manual_seed(0)
TRUTH, LOGITS = torch.randint(3, (24,), generator=generator), torch.randn(24, 3, generator=generator)
WEIGHTS = torch.rand(24, generator=generator)
TEMPLATE = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), from_logits=True)


def one_pass(rows):
    return TEMPLATE.empty().update(TRUTH[:rows], LOGITS[:rows], WEIGHTS[:rows])


class Model(lightning.LightningModule):
    """Its outputs never change, so every epoch must give the state of one pass."""

    def __init__(self, fail_at=None):
        super().__init__()
        self.unused, self.fail_at = torch.nn.Parameter(torch.zeros(())), fail_at
        self.logged = []

    def validation_step(self, rows, batch_idx, dataloader_idx=0):
        return {"y_true": TRUTH[rows], "y_pred": LOGITS[rows], "sample_weight": WEIGHTS[rows], "other": 1}

    test_step = validation_step

    def training_step(self, rows, batch_idx):
        if batch_idx == self.fail_at:
            raise RuntimeError("power cut")
        # By position, as if the loader were resumable: a plain one starts over in a resumed epoch.
        first = (batch_idx * self.trainer.world_size + self.global_rank) * 2
        return {"loss": self.unused**2, **self.validation_step(slice(first, first + 2), batch_idx)}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def log(self, name, value, **options):
        self.logged.append((name, value))
        super().log(name, value, **options)

    def history(self, name):
        return [value for key, value in self.logged if key == name]


def loader(rows, exact=True):
    return torch.utils.data.DataLoader(range(rows), 2, sampler=EvalSampler(range(rows)) if exact else None)


def trainer(*callbacks, devices=1, **options):
    return lightning.Trainer(
        accelerator="cpu",
        devices=devices,
        strategy="ddp" if devices > 1 else "auto",
        callbacks=list(callbacks),
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        **{"max_epochs": 2, "logger": False} | options,
    )


def fit(*callbacks, template=TEMPLATE, model=None, checkpoint=None, **options):
    metrics, model = MetricsCallback(template, ("train", "val")), model or Model()
    runner = trainer(metrics, *callbacks, **options)
    runner.fit(model, loader(24), loader(19), ckpt_path=checkpoint, weights_only=True)
    return metrics, model, runner


def assert_whole_epochs(metrics, model):
    for stage, rows in (("train", 24), ("val", 19)):
        assert metrics.results[stage].to_bytes() == one_pass(rows).to_bytes()
        assert set(model.history(f"{stage}_log_loss")) == {one_pass(rows).compute()["log_loss"]}


def test_each_epoch_is_logged_alone_and_the_sanity_check_is_not(tmp_path):
    best = ModelCheckpoint(tmp_path, monitor="val_log_loss")
    metrics, model, runner = fit(best, num_sanity_val_steps=2)
    assert_whole_epochs(metrics, model)
    assert len(model.history("val_accuracy")) == len(model.history("train_accuracy")) == 2
    expected = one_pass(24).compute(prefix="train_") | one_pass(19).compute(prefix="val_")
    assert runner.callback_metrics == pytest.approx(expected)
    assert best.best_model_score == pytest.approx(expected["val_log_loss"])


def test_each_data_loader_has_its_own_metrics():
    metrics = MetricsCallback(TEMPLATE, prefix="mine/")
    logged, _ = trainer(metrics).test(Model(), [loader(5), loader(19)], verbose=False)
    assert metrics.results == {"test/dataloader_idx_0": one_pass(5), "test/dataloader_idx_1": one_pass(19)}
    assert logged["mine/test_log_loss/dataloader_idx_1"] == pytest.approx(one_pass(19).compute()["log_loss"])


def resume_from_everywhere(rank, folder, devices):
    """Checkpoints in mid-epoch, at an epoch's last batch, after validation and at the epoch's end."""
    every = {"dirpath": folder, "save_top_k": -1}
    savers = [
        ModelCheckpoint(filename="batch{step}", every_n_train_steps=6 // devices, **every),
        ModelCheckpoint(filename="val{step}", save_on_train_epoch_end=False, **every),
        ModelCheckpoint(filename="end{step}", save_on_train_epoch_end=True, every_n_epochs=1, monitor="step", **every),
    ]
    metrics, model, _ = fit(*savers, max_epochs=1, devices=devices)
    assert_whole_epochs(metrics, model)
    checkpoints, halfway = sorted(folder.glob("*.ckpt")), folder / f"batchstep={6 // devices}.ckpt"
    assert halfway in checkpoints
    for checkpoint in checkpoints:
        metrics, model, _ = fit(checkpoint=checkpoint, devices=devices)
        assert_whole_epochs(metrics, model)
        if checkpoint == halfway:
            assert len(model.history("train_log_loss")) == 2
    return len(checkpoints)


def test_resuming_counts_each_row_once(tmp_path):
    assert resume_from_everywhere(0, tmp_path, 1) == 4


def test_resuming_on_three_ranks_counts_each_row_once(on_ranks, tmp_path):
    assert on_ranks(resume_from_everywhere, tmp_path, 3) == [4] * 3


def interrupted(rank, folder, devices):
    with pytest.raises(RuntimeError, match="power cut"):
        fit(OnExceptionCheckpoint(folder), model=Model(fail_at=2), devices=devices)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        metrics, _, runner = fit(checkpoint=folder / "on_exception.ckpt", devices=devices, max_epochs=1)
    assert ("train" in metrics.results) == ("train_accuracy" in runner.callback_metrics)
    return metrics.results.get("train"), any("from the next epoch on" in str(w.message) for w in caught)


def test_a_checkpoint_after_an_exception_keeps_the_rows_or_their_epoch_is_not_logged(on_ranks, tmp_path):
    assert interrupted(0, tmp_path / "one", 1) == (one_pass(24), False)
    assert on_ranks(interrupted, tmp_path / "three", 3) == [(None, True)] * 3


def test_a_checkpoint_of_other_metrics_still_resumes(tmp_path):
    fit(ModelCheckpoint(tmp_path, "half", every_n_train_steps=6), max_steps=6)
    with pytest.warns(UserWarning, match="from the next epoch on"):
        metrics, model, _ = fit(template=sm.TopK(2), checkpoint=tmp_path / "half.ckpt")
    assert (metrics.results["train"].count, len(model.history("train_accuracy@2"))) == (24, 1)


SIZES = 2, 18, 19, 22, 23  # on three ranks, a repeat is then a batch of its own or the end of one


def validated(rank, exact):
    metrics = MetricsCallback(TEMPLATE)
    trainer(metrics, devices=3).validate(Model(), [loader(rows, exact) for rows in SIZES[exact:]], verbose=False)
    return list(metrics.results.values())


@pytest.mark.parametrize("exact", [False, True])
def test_the_rows_that_a_sampler_repeats_are_left_out(on_ranks, exact):
    assert on_ranks(validated, exact) == [[one_pass(rows) for rows in SIZES[exact:]]] * 3


class Tokens(Model):
    """Each example has two rows."""

    def validation_step(self, rows):
        pairs = torch.stack([2 * rows, 2 * rows + 1], 1)
        return super().validation_step(pairs.flatten() if self.fail_at == "flat" else pairs, 0) | {"by": "all"}


def with_tokens(rank):
    metrics = MetricsCallback(sm.GroupBy(TEMPLATE))
    with pytest.raises(sm.InputError, match="without flattening"):
        trainer(metrics, devices=3).validate(Tokens("flat"), loader(11, False), verbose=False)
    totals = []
    for model, exact in ((Tokens(), False), (Tokens("flat"), True)):
        trainer(metrics, devices=3).validate(model, loader(11, exact), verbose=False)
        totals.append(metrics.results["val"]["all"])
    return totals


def test_repeats_among_flattened_rows_are_refused(on_ranks):
    assert on_ranks(with_tokens) == [[one_pass(22)] * 2] * 3


def test_a_training_step_may_skip_its_batch():
    class Skipping(Model):
        def training_step(self, rows, batch_idx):
            return super().training_step(rows, batch_idx) if batch_idx < 5 else None

    assert fit(model=Skipping(), max_epochs=1)[0].results["train"] == one_pass(10)


@pytest.mark.parametrize("outputs", [torch.zeros(2), {"y_true": [1], "pred": [1]}])
def test_a_step_that_returns_no_rows_is_told_what_to_return(outputs):
    class Forgetful(Model):
        def validation_step(self, rows):
            return outputs

    with pytest.raises(sm.InputError, match=r"validation_step\(\) must return a dict with y_pred, y_true"):
        trainer(MetricsCallback(TEMPLATE)).validate(Forgetful(), loader(4))


def test_checkpoints_keep_the_key_that_they_were_released_with():
    callback = MetricsCallback(TEMPLATE, ("val", "train"), prefix="a/", keys=["mcc"], on_step=True)
    assert callback.state_key == "streammetrics/a/train+val"


def test_bad_settings_are_refused():
    with pytest.raises(sm.InputError, match="'val'"):
        MetricsCallback(TEMPLATE, "validation")
    with pytest.raises(RuntimeError, match="more than one stateful callback"):
        trainer(MetricsCallback(TEMPLATE), MetricsCallback(sm.TopK()))


def test_a_validation_step_may_skip_its_batch_and_an_epoch_of_skips_is_warned_of():
    class Skipping(Model):
        def validation_step(self, rows, batch_idx):
            return super().validation_step(rows, batch_idx) if batch_idx < self.fail_at else None

    metrics = MetricsCallback(TEMPLATE)
    with warnings.catch_warnings(action="error", category=sm.InputWarning):
        trainer(metrics).validate(Skipping(3), loader(19), verbose=False)
    assert metrics.results["val"] == one_pass(6)
    with pytest.warns(sm.InputWarning, match=r"validation_step\(\) must return a dict with y_pred, y_true"):
        trainer(metrics).validate(Skipping(0), loader(19), verbose=False)


class Batches(torch.utils.data.BatchSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


def batched(rank, rows, exact):
    metrics = MetricsCallback(TEMPLATE)
    sampler = Batches(EvalSampler(range(rows)) if exact else range(rows), 2, False)
    runner = trainer(metrics, devices=3, use_distributed_sampler=not exact)
    runner.validate(Model(), torch.utils.data.DataLoader(range(rows), batch_sampler=sampler), verbose=False)
    return metrics.results["val"]


def test_repeats_inside_a_batch_sampler_of_another_order_are_refused(on_ranks):
    with pytest.raises(sm.InputError, match="use_distributed_sampler=False"):
        on_ranks(batched, 10, False)
    assert on_ranks(batched, 9, False) == [one_pass(9)] * 3
    assert on_ranks(batched, 10, True) == [one_pass(10)] * 3


@pytest.mark.parametrize("how", ["exception", "between batches"])
def test_resuming_in_the_middle_of_validation_counts_every_row(tmp_path, how):
    class Stopping(Model):
        def validation_step(self, rows, batch_idx):
            if how == "exception" and self.trainer.validating and batch_idx == 4:
                raise RuntimeError("power cut")
            return super().validation_step(rows, batch_idx)

        def on_validation_batch_end(self, outputs, batch, batch_idx):
            if batch_idx == 4:
                raise RuntimeError("power cut")

    with pytest.raises(RuntimeError, match="power cut"):
        fit(OnExceptionCheckpoint(tmp_path), model=Stopping())
    metrics, model, _ = fit(checkpoint=tmp_path / "on_exception.ckpt")
    assert_whole_epochs(metrics, model)
    assert how != "exception" or len(model.history("val_accuracy")) == 2


class Changing(Model):
    """Each epoch has a value and a group of its own."""

    def validation_step(self, rows, batch_idx):
        return {"values": torch.full((2,), 9.0 - self.current_epoch), "by": f"epoch{self.current_epoch}"}

    def on_validation_epoch_end(self):
        if not self.trainer.sanity_checking:
            self.seen.append({key: float(value) for key, value in self.trainer.callback_metrics.items()})
            self.seen.append({stage: total.compute()["mean"] for stage, total in self.metrics.results.items()})


def test_the_module_sees_this_epoch_and_no_group_of_an_earlier_one():
    model = Changing()
    model.metrics, model.seen = MetricsCallback(sm.GroupBy(sm.Mean()), ("train", "val"), prog_bar=True), []
    runner = trainer(model.metrics)
    runner.fit(model, loader(4), loader(4))
    for epoch, value in enumerate([9, 8]):
        logged = {f"{stage}_{key}": value for stage in ("train", "val") for key in ("mean", f"epoch{epoch}/mean")}
        assert model.seen[2 * epoch : 2 * epoch + 2] == [logged, {"train": value, "val": value}]
    assert runner.callback_metrics == runner.logged_metrics == runner.progress_bar_metrics == logged


def test_keys_and_names_can_be_chosen():
    keys = {"accuracy": "acc", "recall/dog": "dogs", "log_loss": "loss"}
    chosen = MetricsCallback(
        TEMPLATE, name="{stage}/{key}", keys=keys, per_class=["cat", "dog", "emu"], prog_bar="accuracy"
    )
    by_class = MetricsCallback(TEMPLATE, "val", prefix="all/", name="{key}", per_class=True)
    runner = trainer(chosen, by_class)
    (logged,) = runner.validate(Model(), loader(19), verbose=False)
    every = one_pass(19).compute(per_class=True)
    mine = {"val/acc": every["accuracy"], "val/dogs": every["recall/1"], "val/loss": every["log_loss"]}
    assert logged == pytest.approx(mine | {f"all/{key}": value for key, value in every.items()})
    assert list(runner.progress_bar_metrics) == ["val/acc"]


def test_a_key_that_never_comes_is_warned_of():
    with pytest.warns(sm.InputWarning, match="'recal/1'"):
        (logged,) = trainer(MetricsCallback(TEMPLATE, keys=["recal/1", "recall/1"])).validate(Model(), loader(19))
    assert list(logged) == ["val_recall/1"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keys": ["acuracy"]}, "Choose from"),
        ({"keys": {"accuracy": "a", "mcc": "a"}}, "its own name"),
        ({"keys": ["mcc"], "prog_bar": ["accuracy"]}, "leaves out"),
        ({"name": "{key}"}, "stages= has just one"),
        ({"name": "{stage}/{metric}"}, "pattern"),
        ({"on_step": True}, "Add 'train'"),
    ],
)
def test_bad_choices_are_refused_at_once(settings, message):
    with pytest.raises(sm.InputError, match=message):
        MetricsCallback(TEMPLATE, **settings)


def test_steps_are_logged_as_often_as_the_trainer_logs(tmp_path):
    metrics = MetricsCallback(TEMPLATE, "train", keys=["log_loss"], on_step=True, prog_bar=True)
    logger = lightning.pytorch.loggers.CSVLogger(tmp_path)
    runner = trainer(metrics, logger=logger, log_every_n_steps=4, max_epochs=1)
    runner.fit(Model(), loader(24))
    with open(logger.experiment.metrics_file_path) as file:
        steps = {
            int(row["step"]): float(value) for row in csv.DictReader(file) if (value := row["train_log_loss_step"])
        }
    batches = {step: slice(2 * step, 2 * step + 2) for step in (3, 7, 11)}
    own = {step: TEMPLATE.empty()(TRUTH[at], LOGITS[at], WEIGHTS[at])["log_loss"] for step, at in batches.items()}
    assert steps == pytest.approx(own)
    assert metrics.results["train"] == one_pass(24)
    assert set(runner.progress_bar_metrics) == {"train_log_loss", "train_log_loss_step"}


def test_updates_do_not_wait_unless_a_subclass_knows_no_other_way():
    flags = []

    class Watched(sm.TopK):
        def update(self, y_true, y_pred, sample_weight=None, *, non_blocking=False):
            flags.append(non_blocking)
            return super().update(y_true, y_pred, sample_weight, non_blocking=non_blocking)

    class Plain(sm.TopK):
        def update(self, y_true, y_pred, sample_weight=None):
            return super().update(y_true, y_pred, sample_weight)

    plain = MetricsCallback(Plain(2), prefix="plain_")
    trainer(MetricsCallback(Watched(2)), plain).validate(Model(), loader(4), verbose=False)
    assert flags == [True, True] and plain.results["val"].count == 4


class WithUnits(Model):
    def validation_step(self, rows, batch_idx):
        return super().validation_step(rows, batch_idx) | {"unit": rows // 2}


def with_units(rank):
    metrics = MetricsCallback(sm.Jackknife(TEMPLATE))
    trainer(metrics, devices=3).validate(WithUnits(), loader(24), verbose=False)
    return metrics.results["val"]


def test_units_that_span_ranks_give_the_bytes_of_one_pass(on_ranks):
    whole = sm.Jackknife(TEMPLATE).update(TRUTH, LOGITS, WEIGHTS, unit=torch.arange(24) // 2)
    assert on_ranks(with_units) == [whole] * 3


def test_a_bad_last_batch_on_a_device_is_raised_and_costs_no_checkpoint(tmp_path):
    class Spoiling(Model):
        def training_step(self, rows, batch_idx):
            outputs = super().training_step(rows, batch_idx)
            return outputs | {"y_true": torch.tensor([0, 7])} if batch_idx == 1 else outputs

    with pretended_gpu(), pytest.raises(sm.InputError, match="is 7"):
        fit(model=Spoiling(), limit_train_batches=2, num_sanity_val_steps=0)
    late = pytest.warns(sm.InputWarning, match="saved without the training metrics")
    with pretended_gpu(), late, pytest.raises(RuntimeError, match="power cut"):
        fit(OnExceptionCheckpoint(tmp_path), model=Spoiling(fail_at=2), num_sanity_val_steps=0)
    assert (tmp_path / "on_exception.ckpt").exists()


def test_a_compiled_module_gives_the_same_bytes():
    class Counting(Model):
        def validation_step(self, rows, batch_idx, dataloader_idx=0):
            logits = LOGITS[rows] * 1
            self.own.update(TRUTH[rows], logits, WEIGHTS[rows])
            return {"y_true": TRUTH[rows], "y_pred": logits, "sample_weight": WEIGHTS[rows]}

    graphs, model, metrics = [], Counting(), MetricsCallback(TEMPLATE)
    model.own = TEMPLATE.empty()
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    trainer(metrics).validate(compiled, loader(24), verbose=False)
    assert model.own.to_bytes() == metrics.results["val"].to_bytes() == one_pass(24).to_bytes()
    assert 1 <= len(graphs) <= 2  # before the update and after it, however many batches there are


def test_the_example(capsys):
    example("lightning_callback", "__main__")
    assert "250 rows: accuracy 0.9" in capsys.readouterr().out
