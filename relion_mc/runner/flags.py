"""The flags that every kind of job has, and the way from parsed flags to a job's settings."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from relion_mc.flags import Flag, under
from relion_mc.runner.options import DEVICES, IF_CHANGED
from relion_mc.runner.scheduling.placement import parse_gpus

DEVICE_VARIABLE = "RELION_MC_DEVICE"


def if_positive(value: float | None) -> float | None:
    """Return a positive value, else None: RELION's flags use -1 for a value that is not given."""
    return value if value is not None and value > 0 else None


def at_least_zero(value: float) -> float:
    """Return 0 for a negative value, by which RELION's flags switch something off."""
    return max(value, type(value)())


def chosen_device(word: str | None = None) -> str:
    """Return the value of --device, which `word` holds; else that of RELION_MC_DEVICE; else "auto"."""
    return word or os.environ.get(DEVICE_VARIABLE, "").lower() or "auto"


# fmt: off
CONTINUING_FLAGS = under(
    "Continuing and watching",
    Flag("--only_do_unfinished", bool, help="keep what an earlier run finished", setting="only_unfinished"),
    Flag("--if_changed", str, "stop", "what to do if finished results were made with other settings",
         choices=IF_CHANGED, setting="if_changed"),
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


MACHINE_FLAGS = under(
    "The machine",
    Flag("--device", str, None, f"default: ${DEVICE_VARIABLE}, else a GPU if there is one",
         choices=DEVICES, setting="device", convert=chosen_device),
    Flag("--gpu", parse_gpus, (), "GPUs to use, such as 0,1; under MPI, 0:1 gives one to each rank",
         value="LIST", setting="gpus"),
    Flag("--gpu_memory", float, None, "cap on the memory that a rank takes of each GPU",
         value="GB", setting="gpu_memory_gb"),
    Flag("--lanes", int, None, "processes on each device, each with one movie at a time (default: up to 8 a "
         "GPU, with two movies each; 1 for 4 CPU threads)", setting="lanes"),
    Flag("--j", int, 1, "threads that compute on the CPU", setting="threads"),
    Flag("--max_io_threads", int, -1, "cap on the threads that read and write; 0 or less is none",
         setting="max_io_threads", convert=at_least_zero),
    Flag("--timing", bool, help="print the time of each stage, and write it as JSON and as a trace",
         setting="timing"),
    Flag("--inline", bool, help="do everything in turn on one thread, for a debugger", setting="inline"),
)
# fmt: on


def settings_from(flags: Sequence[Flag], values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn parsed flags into the keyword arguments of a job's settings, by each flag's `setting`."""
    fields: dict[str, Any] = {"pipeline_control": values.get("pipeline_control", "")}
    for flag in (flag for flag in flags if flag.setting):
        value = flag.convert(values[flag.key]) if flag.convert else values[flag.key]
        name, _, position = flag.setting.rpartition(".")
        if position.isdecimal():
            fields[name] = (*fields.get(name, ()), value)
        else:
            fields[flag.setting] = value
    return fields | {"watch": fields.get("watch", False) or fields.get("watch_timeout_s") is not None}
