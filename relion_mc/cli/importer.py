"""`relion_mc import`, with the flags of relion_import."""

from pathlib import Path

from relion_mc.acquisition.importer import OpticsGroup, import_files
from relion_mc.cli.parser import Flag, parse, warn
from relion_mc.cli.shims import OTHER_IMPORTS
from relion_mc.errors import InputError

SUMMARY = "List movies or micrographs, with their optics, in a STAR file. Run it in the project folder."
FLAGS = [
    Flag("--i", list, help="the files, or a wildcard such as 'Movies/*.tiff'", required=True),
    Flag("--odir", str, help="the output folder, such as Import/job001/; it is created", required=True),
    Flag("--ofile", str, help="the name of the list, such as movies.star", required=True),
    Flag("--do_movies", bool, help="the files are movies"),
    Flag("--do_micrographs", bool, help="the files are single images"),
    Flag("--continue", bool, help="add new files to the list instead of replacing it"),
    Flag("--optics_group_name", str, "opticsGroup1", "letters, digits and - only"),
    Flag("--optics_group_mtf", str, "", "STAR file with the detector's MTF"),
    Flag("--angpix", float, 1.0, "pixel size in A; for EER, that of the rendered grid"),
    Flag("--kV", float, 300.0, "voltage in kV"),
    Flag("--Cs", float, 2.7, "spherical aberration in mm"),
    Flag("--Q0", float, 0.1, "amplitude contrast, as a fraction"),
    Flag("--beamtilt_x", float, 0.0, "beam tilt in mrad"),
    Flag("--beamtilt_y", float, 0.0, "beam tilt in mrad"),
    Flag("--particles_optics_group_name", str, ""),
    *(Flag(switch, bool) for switch in OTHER_IMPORTS),
]


def main(words: list[str]) -> int:
    args = parse("import", SUMMARY, FLAGS, words)
    for switch in OTHER_IMPORTS:
        if getattr(args, switch.removeprefix("--")):
            raise InputError(
                f"{switch}: relion_mc imports only movies and micrographs; use RELION's relion_import"
            )
    if args.do_movies == args.do_micrographs:
        found = "both" if args.do_movies else "neither"
        raise InputError(f"expected one of --do_movies and --do_micrographs, found {found}")
    group = OpticsGroup(
        name=args.optics_group_name,
        mtf_path=args.optics_group_mtf,
        pixel_size_angstrom=args.angpix,
        voltage_kv=args.kV,
        spherical_aberration_mm=args.Cs,
        amplitude_contrast=args.Q0,
        beam_tilt_mrad=(args.beamtilt_x, args.beamtilt_y),
    )
    output = Path(args.odir, args.ofile.lstrip("/"))
    if not args.ofile or output.is_dir():
        raise InputError(f"--ofile: expected the name of a file, found {args.ofile!r}")
    total, new = import_files(
        args.i,
        output,
        "movies" if args.do_movies else "micrographs",
        group,
        extend=getattr(args, "continue"),
        warn=warn,
    )
    print(f"Written {output} with {total} items ({new} new items)")
    return 0
