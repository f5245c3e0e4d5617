"""A project's `default_pipeline.star`, from which RELION's GUI knows the jobs and their files.

Jobs are entered in the form of RELION 3.1. A pipeline in a later form only has its job counter raised,
so that RELION does not use their folders.
"""

import contextlib
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Block, Table, Value, parse_number, read_star, write_star

PIPELINE = Path("default_pipeline.star")
LOCK = Path(".relion_lock")
LOCK_PATIENCE_S = 10.0
GENERAL, COUNTER = "pipeline_general", "rlnPipeLineJobCounter"
PROCESS_NAME, PROCESS_TYPE = "rlnPipeLineProcessName", "rlnPipeLineProcessType"
EDGE_PROCESS = "rlnPipeLineEdgeProcess"


class JobType(IntEnum):
    IMPORT = 0
    MOTION_CORRECTION = 1


class NodeType(IntEnum):
    MOVIES = 0
    MICROGRAPHS = 1
    PDF = 13


class JobState(IntEnum):
    RUNNING = 0
    FINISHED = 2
    FAILED = 3
    ABORTED = 4


@dataclass(frozen=True)
class PipelineJob:
    """A job's folder, such as `Import/job001/`, with its files, and its options by their names in the GUI."""

    folder: str
    type: JobType
    inputs: Sequence[str]
    outputs: Mapping[str, NodeType]
    options: Mapping[str, Value]


def next_job_number() -> int:
    """The first number that neither the pipeline nor a job's folder has used."""
    folders = (re.fullmatch(r"job(\d+)", path.name) for path in Path().glob("*/job[0-9]*"))
    return max([_counter(_read()), *(int(match[1]) + 1 for match in folders if match)])


def enter_jobs(jobs: Sequence[PipelineJob], states: Sequence[JobState], next_number: int) -> bool:
    """Add the jobs to the pipeline, or set their states. Returns False if its form does not allow that."""
    with _locked():
        blocks = _read()
        processes = blocks.get("pipeline_processes")
        can_enter = not processes or PROCESS_TYPE in processes
        blocks[GENERAL] = {COUNTER: str(max(next_number, _counter(blocks)))}
        for job, state in zip(jobs, states, strict=False) if can_enter else ():
            _enter(blocks, job, state)
            _write_options(job)
        write_star(PIPELINE, blocks, 30001 if can_enter else 50001)
    for flag_file in (".gui_projectdir", ".pipeline_has_changed"):
        Path(flag_file).touch()
    return can_enter


def _read() -> dict[str, Block]:
    return read_star(PIPELINE) if PIPELINE.exists() else {GENERAL: {COUNTER: "1"}}


def _counter(blocks: Mapping[str, Block]) -> int:
    general = blocks.get(GENERAL)
    text = general.get(COUNTER, "1") if isinstance(general, dict) else "1"
    return int(parse_number(text, COUNTER, str(PIPELINE)))


def _enter(blocks: dict[str, Block], job: PipelineJob, state: JobState) -> None:
    process: dict[str, Value] = {PROCESS_NAME: job.folder, "rlnPipeLineProcessAlias": "None"}
    process |= {PROCESS_TYPE: int(job.type), "rlnPipeLineProcessStatus": int(state)}
    rows = _rows(blocks, "pipeline_processes")
    if known := [row for row in rows if row[PROCESS_NAME] == job.folder]:
        known[0]["rlnPipeLineProcessStatus"] = int(state)
    blocks["pipeline_processes"] = Table.from_rows(rows if known else [*rows, process])
    additions: dict[str, list[dict[str, Value]]] = {
        "pipeline_nodes": [
            {labels.NODE_NAME: name, labels.NODE_TYPE: str(int(kind))} for name, kind in job.outputs.items()
        ],
        "pipeline_input_edges": [
            {"rlnPipeLineEdgeFromNode": name, EDGE_PROCESS: job.folder} for name in job.inputs
        ],
        "pipeline_output_edges": [
            {EDGE_PROCESS: job.folder, "rlnPipeLineEdgeToNode": name} for name in job.outputs
        ],
    }
    for block, new_rows in additions.items():
        rows = _rows(blocks, block)
        blocks[block] = Table.from_rows([*rows, *(row for row in new_rows if row not in rows)])


def _rows(blocks: Mapping[str, Block], name: str) -> list[dict[str, Value]]:
    table = blocks.get(name)
    return [dict(row) for row in table.rows()] if isinstance(table, Table) else []


def _write_options(job: PipelineJob) -> None:
    """The GUI shows these when the job is selected."""
    rows = [{"rlnJobOptionVariable": name, "rlnJobOptionValue": value} for name, value in job.options.items()]
    heading = {"rlnJobType": int(job.type), "rlnJobIsContinue": 0}
    Path(job.folder).mkdir(parents=True, exist_ok=True)
    write_star(job.folder + "job.star", {"job": heading, "joboptions_values": Table.from_rows(rows)})


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    """RELION holds the pipeline by making this folder."""
    deadline_s = time.monotonic() + LOCK_PATIENCE_S
    while True:
        try:
            LOCK.mkdir()
            break
        except FileExistsError:
            if time.monotonic() > deadline_s:
                raise InputError(f"{LOCK} locks the pipeline; if RELION is not running, remove it") from None
            time.sleep(0.1)
    try:
        yield
    finally:
        LOCK.rmdir()
