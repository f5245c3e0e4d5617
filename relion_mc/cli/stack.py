"""`relion_mc stack`: corrected tilt series as stacks for IMOD and AreTomo."""

from pathlib import Path

from relion_mc.acquisition.tilts.stack import read_corrected_series, write_stacks
from relion_mc.cli.parser import parse, warn
from relion_mc.errors import InputError
from relion_mc.flags import Flag
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import read_tables
from relion_mc.job.outputs.naming import QUALITY_TABLE, TILT_SERIES_TABLE
from relion_mc.report.selection.tables import KEPT_SERIES_TABLE

SUMMARY = """\
Write each corrected tilt series as a stack by ascending angle, with its halves and its angle and dose
files, for IMOD and AreTomo. Run it in the project folder."""
EXAMPLE = "--i MotionCorr/job002/corrected_tilt_series.star --o Stacks --skip_flagged"
FLAGS = [
    Flag(
        "--i", str, help="a motion correction's folder or table, or a selection's", required=True, value="JOB"
    ),
    Flag("--o", str, help="the output folder; it is created", required=True, value="DIR"),
    Flag("--skip_flagged", bool, help="leave out the flagged tilts; a doubtful CTF fit alone does not count"),
]


def main(words: list[str]) -> int:
    args = parse("stack", SUMMARY, FLAGS, words, EXAMPLE)
    table = _find_table(Path(args.i))
    listed = read_corrected_series(str(table))
    left_out = _flagged_micrographs(table.with_name(QUALITY_TABLE)) if args.skip_flagged else set()
    folder = Path(args.o)
    folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for series in listed:
        try:
            kept, total = write_stacks(series, folder, left_out, warn)
        except InputError as error:
            failures += 1
            warn(f"{series.name} is skipped: {error}")
        else:
            print(f"Written {folder / series.name}.mrc with {kept} of {total} tilts")
    if failures:
        raise InputError(f"{failures} of {len(listed)} tilt series could not be stacked")
    return 0


def _find_table(given: Path) -> Path:
    if not given.is_dir():
        return given
    return given / (KEPT_SERIES_TABLE if (given / KEPT_SERIES_TABLE).exists() else TILT_SERIES_TABLE)


def _flagged_micrographs(path: Path) -> set[str]:
    if not path.exists():
        raise InputError(f"--skip_flagged needs the verdicts of a relion_mc job, and {path} does not exist")
    flagged: set[str] = set()
    for table in read_tables(path).values():
        if "mcFlagged" in table:
            rows = zip(table[labels.MICROGRAPH], table.numbers("mcFlagged"), strict=True)
            flagged.update(name for name, is_flagged in rows if is_flagged)
    return flagged
