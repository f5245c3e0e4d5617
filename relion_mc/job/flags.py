"""The flags that every kind of job has, and the way from flags to settings and back."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

from relion_mc.flags import Flag, under
from relion_mc.job.scheduling.placement import parse_gpus
from relion_mc.job.settings import DEVICES, JobSettings
from relion_mc.motion.settings import Settings
from relion_mc.report.selection.flags import selection_flags, selection_from
from relion_mc.report.selection.limits import Selection

DEVICE_VARIABLE = "RELION_MC_DEVICE"


def if_positive(value: float | None) -> float | None:
    """RELION's default of -1 stands for a value that is not given."""
    return value if value is not None and value > 0 else None


def at_least_zero(value: float) -> float:
    return max(value, type(value)())


def _chosen_device(word: str | None) -> str:
    return word or os.environ.get(DEVICE_VARIABLE, "").lower() or "auto"


# fmt: off
CONTINUING_FLAGS = under(
    "Continuing and watching",
    Flag("--only_do_unfinished", bool, help="keep what an earlier run finished", setting="only_unfinished"),
    Flag("--do_at_most", int, -1, "do no more than this many; less than 0 is no limit",
         setting="at_most", convert=lambda count: count if count >= 0 else None),
    Flag("--strict", bool, help="fail the job if any input file fails", setting="strict"),
    Flag("--watch", bool, help="follow the input as it grows, until a signal or --watch_timeout",
         setting="watch"),
    Flag("--watch_timeout", float, None, "watch, and end after this long with no new data",
         value="SECONDS", setting="watch_timeout_s"),
    Flag("--watch_settle", float, 5.0, "how long a watched file must stay unchanged to count as written",
         value="SECONDS", setting="watch_settle_s"),
)

SELECTION_FLAGS = selection_flags("Selecting micrographs, into the folder selection/")

MACHINE_FLAGS = under(
    "The machine",
    Flag("--device", str, None, f"default: ${DEVICE_VARIABLE}, else a GPU if there is one",
         choices=DEVICES, setting="device", convert=_chosen_device),
    Flag("--gpu", parse_gpus, (), "GPUs to use, such as 0,1; under MPI, 0:1 gives one to each rank",
         value="LIST", setting="gpus"),
    Flag("--gpu_memory", float, None, "cap on the memory that a rank takes of each GPU",
         value="GB", setting="gpu_memory_gb"),
    Flag("--lanes", int, None, "processes on each device (default: up to 4 a GPU; 1 for 4 CPU threads)",
         setting="lanes"),
    Flag("--j", int, 1, "threads that compute on the CPU", setting="threads"),
    Flag("--max_io_threads", int, -1, "cap on the threads that read and write; 0 or less is none",
         setting="max_io_threads", convert=at_least_zero),
    Flag("--timing", bool, help="print the time of each stage, and write it as JSON and as a trace",
         setting="timing"),
    Flag("--inline", bool, help="do everything in turn on one thread, for a debugger", setting="inline"),
)
# fmt: on


def make_settings(flags: Sequence[Flag], values: Mapping[str, Any], **others: Any) -> JobSettings:
    """The job that parsed flags ask for. `others` are further fields of JobSettings."""
    fields: dict[str, Any] = {}
    correction: dict[str, Any] = {"pixel_size_angstrom": 1.0}
    for flag in flags:
        if not flag.setting:
            continue
        value = flag.convert(values[flag.key]) if flag.convert else values[flag.key]
        target = correction if flag.setting.startswith("correction.") else fields
        name, _, position = flag.setting.removeprefix("correction.").partition(".")
        target[name] = (*target.get(name, ()), value) if position else value
    fields["watch"] = fields.get("watch", False) or fields.get("watch_timeout_s") is not None
    if SELECTION_FLAGS[0] in flags and (selection := selection_from(values)) != Selection():
        fields["selection"] = selection
    fields["pipeline_control"] = values.get("pipeline_control", "")
    fields["correction"] = Settings(**correction)
    return JobSettings(**(fields | others))


def flag_value(flag: Flag, job: JobSettings) -> Any:
    """The value of the flag that gives this job's setting."""
    value: Any = job
    for part in flag.setting.split("."):
        value = value[int(part)] if part.isdecimal() else getattr(value, part)
    if flag.convert is operator.not_:
        return not value
    return flag.default if value is None else value
