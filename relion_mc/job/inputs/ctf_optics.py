"""What a CTF fit needs of the input besides the pixel size and the voltage."""

from relion_mc.ctf.settings import Microscope
from relion_mc.errors import InputError, SettingError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table
from relion_mc.job.outcome import Entry
from relion_mc.job.settings import JobSettings

LABEL_OF_SETTING = {
    "voltage_kv": labels.VOLTAGE,
    "cs_mm": labels.SPHERICAL_ABERRATION,
    "amplitude_contrast": labels.AMPLITUDE_CONTRAST,
}
ASSUMED = {
    labels.SPHERICAL_ABERRATION: "a Cs of 2.7 mm",
    labels.AMPLITUDE_CONTRAST: "an amplitude contrast of 0.1",
}


def from_flags(job: JobSettings) -> dict[str, tuple[str, float | None]]:
    """By label, the flag that stands in for it and that flag's value."""
    return {
        labels.SPHERICAL_ABERRATION: ("--Cs", job.cs_mm),
        labels.AMPLITUDE_CONTRAST: ("--Q0", job.amplitude_contrast),
    }


def assumptions(stated: Table, job: JobSettings) -> tuple[str, ...]:
    """A warning for each value that a fit takes from neither the input nor a flag."""
    return tuple(
        f"the input has no {label}, so the CTF is fitted with {ASSUMED[label]}; {flag} sets another"
        for label, (flag, given) in from_flags(job).items()
        if job.ctf and label not in stated and given is None
    )


def check(optics: Table, job: JobSettings) -> None:
    for row, values in enumerate(
        zip(*map(optics.numbers, LABEL_OF_SETTING.values()), strict=True) if job.ctf else ()
    ):
        try:
            Microscope(**dict(zip(LABEL_OF_SETTING, values, strict=True)))
        except SettingError as error:
            raise InputError(f"{optics.where(row)}: {error.renamed(LABEL_OF_SETTING)}") from None


def with_ctf_values(entries: list[Entry], rows: Table, optics: Table) -> list[Entry]:
    cs_mm, contrasts = optics.numbers(labels.SPHERICAL_ABERRATION), optics.numbers(labels.AMPLITUDE_CONTRAST)
    defoci = rows.numbers(labels.NOMINAL_DEFOCUS) if labels.NOMINAL_DEFOCUS in rows else [0.0] * len(rows)
    micrographs = rows[labels.MICROGRAPH] if labels.MICROGRAPH in rows else [entry.movie for entry in entries]
    return [
        entry._replace(
            cs_mm=cs_mm[entry.optics_group - 1],
            amplitude_contrast=contrasts[entry.optics_group - 1],
            nominal_defocus_um=defocus,
            micrograph=micrograph,
        )
        for entry, defocus, micrograph in zip(entries, defoci, micrographs, strict=True)
    ]
