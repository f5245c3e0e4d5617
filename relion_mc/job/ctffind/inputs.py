"""Reads the micrographs or spectra of a CTF job. An entry's `movie` is the file that is fitted."""

import math
from dataclasses import replace

from relion_mc.ctf.settings import CtfSearch
from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, format_value, read_tables
from relion_mc.job.ctffind.flags import Sources
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.inputs.movie_list import list_rows
from relion_mc.job.inputs.tilt_series import is_tilt_series_list, read_tilt_series
from relion_mc.job.outcome import Entry
from relion_mc.job.settings import JobSettings

ANGSTROM_PER_UM = 1e4
# A tilt's band keeps at least this ratio between its ends, however high its dose.
LEAST_BAND_RATIO = 2.0


def fitted_column(sources: Sources) -> str:
    if sources.given_spectra:
        return labels.POWER_SPECTRUM
    return labels.UNWEIGHTED if sources.unweighted else labels.MICROGRAPH


def _with_micrograph_pixel_sizes(listing: Listing, job: JobSettings) -> Listing:
    """The entries get the pixel size of the micrographs, and the optics table states it."""
    optics = listing.optics
    label = next(
        (name for name in (labels.SERIES_PIXEL_SIZE, labels.BINNED_PIXEL_SIZE) if name in optics), ""
    )
    if label:
        sizes = optics.numbers(label)
    else:
        sizes = [job.pixel_size_angstrom or size for size in optics.numbers(labels.PIXEL_SIZE)]
        optics = replace(
            optics, columns={**optics.columns, labels.BINNED_PIXEL_SIZE: [*map(format_value, sizes)]}
        )
    entries = [entry._replace(pixel_size_angstrom=sizes[entry.optics_group - 1]) for entry in listing.entries]
    warnings = [text for text in listing.warnings if not text.startswith("--angpix")]
    if job.pixel_size_angstrom and (
        others := [s for s in sizes if not math.isclose(s, job.pixel_size_angstrom)]
    ):
        warnings.append(
            f"--angpix {job.pixel_size_angstrom:g} is not used, since {optics.path} gives {others[0]:g}"
        )
    return replace(listing, entries=entries, optics=optics, warnings=tuple(map(_with_own_flags, warnings)))


def _with_own_flags(text: str) -> str:
    """The readers of movie lists name the flags of `motioncorr`."""
    return text.replace("--voltage", "--HT").replace("--Cs", "--CS").replace("--Q0", "--AmpCnst")


def _list_rows(rows: Table, optics: Table, job: JobSettings, column: str) -> Listing:
    try:
        return _with_micrograph_pixel_sizes(list_rows(rows, optics, job, column), job)
    except InputError as error:
        raise InputError(_with_own_flags(str(error))) from None


def list_files(job: JobSettings, sources: Sources, files: list[str]) -> Listing:
    if fitted_column(sources) != labels.MICROGRAPH:
        raise InputError(
            "--use_given_ps and --use_noDW need a STAR file as --i, which names the micrographs too"
        )
    return replace(
        _list_rows(Table({labels.MICROGRAPH: files}, job.inputs[0]), Table(), job, labels.MICROGRAPH),
        tables=(),
    )


def read_table(job: JobSettings, sources: Sources) -> Listing:
    path, column = job.inputs[0], fitted_column(sources)
    tables = read_tables(path)
    if is_tilt_series_list(tables):
        return _with_micrograph_pixel_sizes(read_tilt_series(tables["global"], job, column), job)
    optics = tables.pop("optics", Table())
    rows = next((table for table in tables.values() if labels.MICROGRAPH in table), None)
    if rows is None and len(optics) and not any(map(len, tables.values())):
        rows = Table({labels.MICROGRAPH: [], column: [], labels.GROUP: []}, path)
    if rows is None:
        has_movies = any(labels.MOVIE in table for table in tables.values())
        found = "a list of movies, which `relion_mc motioncorr --ctf` fits" if has_movies else "none"
        raise InputError(f"{path}: expected a table with a column {labels.MICROGRAPH}, found {found}")
    if column not in rows:
        flag, made_by = (
            ("--use_given_ps", "--grouping_for_ps")
            if sources.given_spectra
            else ("--use_noDW", "--save_noDW")
        )
        raise InputError(
            f"{path}: {flag} needs a column {column}, which motion correction writes with {made_by}; "
            f"leave {flag} out to fit the micrographs"
        )
    return _list_rows(rows, optics, job, column)


def search_for(entry: Entry, search: CtfSearch, sources: Sources) -> CtfSearch:
    """As in RELION, a tilt's search follows its nominal defocus and its dose."""
    if not entry.series:
        return search
    nominal, reach = abs(entry.nominal_defocus_um) * ANGSTROM_PER_UM, sources.nominal_reach_angstrom
    if (
        reach > 0
        and nominal > 0
        and (least := max(search.defocus_angstrom[0], nominal - reach)) < nominal + reach
    ):
        search = replace(search, defocus_angstrom=(least, nominal + reach))
    if search.band_angstrom and sources.dose_factor_e_per_a2 > 0:
        coarse, fine = search.band_angstrom
        faded = fine * math.exp(min(entry.pre_exposure_e_per_a2 / sources.dose_factor_e_per_a2, 10))
        search = replace(search, band_angstrom=(coarse, max(fine, min(faded, coarse / LEAST_BAND_RATIO))))
    return search
