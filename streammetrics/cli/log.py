"""streammetrics log: predictions or labels from files into a monitor."""

import argparse
import re
from typing import Any

from ..errors import InputError, require
from . import options

_FOR_PREDICTIONS = ("weight", "by", "time", "unit", "model", "model_column")
_SETTING = r"\b(nan_policy|classes|pos_label|ignore|threshold|from_logits|exact_labels)="


def add_parser(subparsers: Any) -> None:
    summary = "Log predictions or labels from files into a monitor. It is safe to repeat."
    parser = subparsers.add_parser("log", help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("monitor", metavar="MONITOR", help="the file of a Monitor, or its postgresql:// URL")
    parser.add_argument("files", nargs="+", metavar="FILE", help="paths or globs; - is standard input")
    one: dict[str, Any] = {"type": options.text, "metavar": "COL"}
    several: dict[str, Any] = {"type": options.split, "metavar": "COL[,COL...]"}

    group = parser.add_argument_group("columns")
    group.add_argument("--on", required=True, help="the id by which a label finds its predictions", **one)
    group.add_argument("--true", help="the labels; several columns for multilabel", **several)
    add = group.add_mutually_exclusive_group().add_argument
    add("--pred", help="predicted labels or amounts, or a ranking's scores", **several)
    add("--proba", help="the positive class's probability, or one for each class", **several)
    add("--logits", help="as --proba, for a monitor that takes logits", **several)
    add = group.add_argument
    add("--weight", help="each prediction's weight", **one)
    add("--by", action="extend", help="each prediction's group", **several)
    add("--time", help="when each prediction was made (default: now)", **one)
    add("--unit", help="for a Jackknife, each prediction's user or document (default: its id)", **one)

    group = parser.add_argument_group("settings")
    add = group.add_mutually_exclusive_group().add_argument
    add("--model", type=options.text, metavar="NAME", help="the model that made all the predictions")
    add("--model-column", help="the model that made each", **one)
    add = group.add_argument
    add("--replace", action="store_true", help="let these labels correct earlier ones")
    add("--name", help="which of the monitors in a PostgreSQL database")
    add("--time-format", metavar="FORMAT", help="how dates are spelt, such as '%%d/%%m/%%Y'")
    add(
        "--tz",
        metavar="ZONE",
        help="that of times that name none, such as UTC or Europe/Berlin (default: the monitor's)",
    )
    options.add_file_arguments(parser.add_argument_group("files"))
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    require("pyarrow", "cli")
    from ..monitor import Monitor  # the other commands need not import SQLite
    from ..sources import files
    from .log_files import FileLog

    _check_flags(args)
    with Monitor(args.monitor, name=args.name) as monitor:
        log = FileLog(monitor, args)
        with files.opened(args.files, args.encoding, args.sheet, not args.no_header) as found:
            try:
                log.check(found)
            except InputError as error:
                raise InputError(_with_fitting_advice(str(error))) from None
            before = monitor.stats()
            with options.progress(found):
                print(log.store(found))
        added = {name: count - before.get(name, 0) for name, count in monitor.stats().items()}
    print(", ".join(f"{name}: {added.get(name, 0):+,}" for name in ("joined", "duplicates", "conflicts")))
    if added["conflicts"]:
        fixes = ["To correct labels, give --replace."] * bool(args.true)
        fixes += ["For another model's predictions, give --model."] * bool(args.pred or args.proba or args.logits)
        files.log.warning("Some ids were logged before with other values, and those stay. %s", " ".join(fixes))


def _check_flags(args: argparse.Namespace) -> None:
    has_predictions = args.pred or args.proba or args.logits
    if not (args.true or has_predictions):
        raise InputError(
            "Name the column of the labels in --true, or of the predictions in --proba, --pred or --logits."
        )
    for flag in () if has_predictions else _FOR_PREDICTIONS:
        if getattr(args, flag) is not None:
            raise InputError(f"--{flag.replace('_', '-')} goes with predictions. A label needs only --on and --true.")
    if args.replace and not args.true:
        raise InputError("--replace goes with --true. A prediction cannot be corrected.")
    if (args.time_format or args.tz) and not args.time:
        raise InputError("--time-format and --tz go with --time.")


def _with_fitting_advice(message: str) -> str:
    """Settings that `eval` takes as flags are fixed here, by the monitor's template."""
    if "has no time zone" in message:
        return f"{message.partition(' Give times')[0]} Say which with --tz, as in --tz UTC."
    if not (setting := re.search(_SETTING, message)):
        return message
    cause = message[: message.rfind(". ", 0, setting.start()) + 1] or message
    return f"{cause} Mend the file, or use a monitor whose template has another {setting[1]}."
