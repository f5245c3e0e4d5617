"""Optics tables, completed from the flags, and the entries that take their values from them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from relion_mc.errors import InputError, SettingError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, format_value
from relion_mc.job.inputs import ctf_optics
from relion_mc.job.outcome import Entry
from relion_mc.job.settings import JobSettings

# RELION's own defaults, for input that says nothing of the microscope.
DEFAULT_OPTICS = {labels.SPHERICAL_ABERRATION: "2.700000", labels.AMPLITUDE_CONTRAST: "0.100000"}
ASSUMED_OPTICS = "The input gives no Cs, so the joint table says 2.7 mm; `relion_mc import --Cs` sets another"


def single_group(source: str) -> Table:
    """The optics table of input that has none."""
    return Table({labels.GROUP_NAME: ["opticsGroup1"], labels.GROUP: ["1"]}, source)


def complete_optics(optics: Table, job: JobSettings) -> Table:
    """The table with its groups numbered from 1, a checked pixel size and voltage in each row, and a Cs."""
    columns = dict(optics.columns)
    if labels.PIXEL_SIZE not in columns and labels.BINNED_PIXEL_SIZE in columns:
        columns[labels.PIXEL_SIZE] = columns[labels.BINNED_PIXEL_SIZE]
    from_flags = {
        labels.PIXEL_SIZE: ("--angpix", job.pixel_size_angstrom),
        labels.VOLTAGE: ("--voltage", job.voltage_kv),
    }
    absent = {label: given for label, given in from_flags.items() if label not in columns}
    if needed := [flag for flag, value in absent.values() if value is None]:
        raise InputError(
            f"{optics.path}: the input has no {' or '.join(absent)}; give {' and '.join(needed)}"
        )
    for label, (_, value) in absent.items():
        columns[label] = [format_value(float(value or 0))] * len(optics)
    for label, (_, given) in ctf_optics.from_flags(job).items():
        if given is not None:
            columns.setdefault(label, [format_value(float(given))] * len(optics))
    if labels.SPHERICAL_ABERRATION not in optics or job.ctf:  # RELION cannot read a table without a Cs.
        for label, default in DEFAULT_OPTICS.items():
            columns.setdefault(label, [default] * len(optics))
    columns[labels.GROUP] = [str(number) for number in range(1, len(optics) + 1)]
    completed = replace(optics, columns=columns)
    for row, (pixel_size, voltage) in enumerate(_values(completed)):
        try:
            replace(job.correction, pixel_size_angstrom=pixel_size, voltage_kv=voltage)
        except SettingError as error:
            names = {"pixel_size_angstrom": "pixel size (--angpix)", "voltage_kv": "voltage (--voltage)"}
            raise InputError(f"{optics.where(row)}: {error.renamed(names)}") from None
    ctf_optics.check(completed, job)
    return completed


def overruled_flags(optics: Table, job: JobSettings) -> tuple[str, ...]:
    """As in RELION, a list's own pixel size and voltage win over the flags. Unlike RELION, say so."""
    given = {
        labels.PIXEL_SIZE: ("--angpix", job.pixel_size_angstrom),
        labels.VOLTAGE: ("--voltage", job.voltage_kv),
        **ctf_optics.from_flags(job),
    }
    return tuple(
        f"{flag} {value:g} is not used, since {optics.path} gives {listed:g}; "
        "to change it, import the movies again"
        for label, (flag, value) in given.items()
        if value is not None
        for listed in dict.fromkeys(optics.numbers(label))
        if not math.isclose(value, listed, abs_tol=1e-6)
    )


def make_entries(
    movies: Table,
    groups: Sequence[int],
    optics: Table,
    job: JobSettings,
    series: str = "",
    column: str = labels.MOVIE,
) -> list[Entry]:
    """An entry for each row. `groups` holds each row's optics group, counted from 1."""
    doses = movies.numbers(labels.PRE_EXPOSURE) if labels.PRE_EXPOSURE in movies else [0.0] * len(movies)
    has_tilts = series and labels.STAGE_TILT in movies
    tilts_deg = movies.numbers(labels.STAGE_TILT) if has_tilts else [math.nan] * len(movies)
    values = _values(optics)
    names = optics[labels.GROUP_NAME] if labels.GROUP_NAME in optics else [""] * len(optics)
    entries = []
    for row, (movie, group) in enumerate(zip(movies[column], groups, strict=True)):
        if not movie:
            raise InputError(f"{movies.where(row)}: expected a movie's name, found an empty one")
        dose = job.pre_exposure_e_per_a2 + doses[row]
        entries.append(
            Entry(movie, group, *values[group - 1], dose, names[group - 1], series, tilts_deg[row])
        )
    return ctf_optics.with_ctf_values(entries, movies, optics) if job.ctf else entries


def _values(optics: Table) -> list[tuple[float, float]]:
    return list(zip(optics.numbers(labels.PIXEL_SIZE), optics.numbers(labels.VOLTAGE), strict=True))
