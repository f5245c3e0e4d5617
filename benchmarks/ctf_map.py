"""From simulated movies to a map: the FSC with the true density, after our steps and after RELION's.

Movies of particles at known angles, with astigmatism and local motion, are corrected by relion_mc with --ctf
and by RELION. RELION then extracts the particles of each and reconstructs them at their true angles.
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mrcfile
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.harness import CORES, Results, common_parser
from relion_mc.formats.relion.star import Table, format_value, read_tables, write_star
from relion_mc.simulate.arrays import FourierGrid, Warp
from relion_mc.simulate.parts.specimen import fading
from relion_mc.simulate.project import Project
from relion_mc.simulate.thon_rings import ThonScene
from relion_mc.simulate.truth import draw_motion
from relion_mc.simulate.workloads import WORKLOADS, Workload
from relion_mc.simulate.writers import write_mrc_movie

WORKLOAD = replace(WORKLOADS["small"], patches=(5, 5), has_gain=False)
PIXEL = WORKLOAD.pixel_size_angstrom
BOX, SPACING, MARGIN = 128, 96, 64
ATOMS, ATOM_BFACTOR_A2 = 3000, 40.0
# Power of the particles over that of the noise at 10 A, before the CTF and damage, as in RELION's tutorial.
SIGNAL = 0.6
LINE = np.fft.fftfreq(BOX, PIXEL)


def draw_atoms(rng: np.random.Generator) -> np.ndarray:
    """(atom, xyz) places in A, in a dozen lobes."""
    lobes = rng.uniform(-22, 22, (12, 3))
    return lobes[rng.integers(0, len(lobes), ATOMS)] + rng.normal(0, 6, (ATOMS, 3))


def _waves(places: np.ndarray) -> np.ndarray:
    """(frequency, atom) transforms along one axis, of atoms that are measured from the box's centre."""
    turns = np.outer(LINE, places + BOX // 2 * PIXEL).astype(np.float32) * np.float32(2 * np.pi)
    return (np.cos(turns) - 1j * np.sin(turns)) * np.exp(-ATOM_BFACTOR_A2 * LINE**2 / 4).astype(np.float32)[
        :, None
    ]


def density(atoms: np.ndarray) -> np.ndarray:
    x, y, z = map(_waves, atoms.T)
    return np.fft.ifftn([(y * plane) @ x.T for plane in z]).real


def projection(atoms: np.ndarray, angles_deg: np.ndarray) -> np.ndarray:
    """The view at RELION's angles rot, tilt and psi."""
    turned = Rotation.from_euler("ZYZ", angles_deg, degrees=True).apply(atoms, inverse=True)
    return np.fft.ifft2(_waves(turned[:, 1]) @ _waves(turned[:, 0]).T).real


def write_movie(folder: Path, workload: Workload, seed: int, atoms: np.ndarray) -> ThonScene:
    """Write a movie and its particles' places and angles, and return its CTF."""
    rng, shape = np.random.default_rng(seed), workload.frame_shape
    scene = ThonScene(
        defocus_angstrom=rng.uniform(7000, 16000),
        astigmatism_angstrom=rng.uniform(300, 1500),
        angle_deg=rng.uniform(-90, 90),
    )
    grid = FourierGrid((shape[0] + 2 * MARGIN, shape[1] + 2 * MARGIN), PIXEL, np)
    image, rows = np.zeros(grid.shape, np.float32), []
    for y in range(SPACING, shape[0] - SPACING + 1, SPACING):
        for x in range(SPACING, shape[1] - SPACING + 1, SPACING):
            angles = np.array(
                [rng.uniform(0, 360), np.degrees(np.arccos(rng.uniform(-1, 1))), rng.uniform(0, 360)]
            )
            top, left = y + MARGIN - BOX // 2, x + MARGIN - BOX // 2
            image[top : top + BOX, left : left + BOX] += projection(atoms, angles)
            names = ("rlnCoordinateX", "rlnCoordinateY", "rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
            rows.append(dict(zip(names, map(float, (x, y, *angles)), strict=True)))
    write_star(folder / f"Picks/Movies/movie_{seed}_pick.star", {"": Table.from_rows(rows)})
    ky, kx = np.meshgrid(
        np.fft.fftfreq(grid.shape[0], PIXEL), np.fft.rfftfreq(grid.shape[1], PIXEL), indexing="ij"
    )
    spectrum, frequency = np.fft.rfft2(image - image.mean()), np.hypot(ky, kx)
    power = np.mean(np.abs(spectrum[np.abs(frequency - 0.1) < 0.01]) ** 2) / image.size
    spectrum *= -np.sin(scene.phase(ky, kx)) * np.sqrt(
        SIGNAL / (power * workload.frames * workload.counts_per_pixel)
    )
    spectrum = grid.forward(np.fft.irfft2(spectrum, grid.shape).astype(np.float32)) * grid.spline_prefilter(3)
    motion, warp, frames = draw_motion(workload, rng), Warp(shape, 3, np), []
    for frame, left_after_damage in enumerate(fading(workload, grid.frequency_per_angstrom)):
        spline = 1 + grid.inverse(spectrum * grid.radial(left_after_damage))
        brightness = warp.sample(spline, motion.inverse_shifts_px(frame, warp.points_px) + MARGIN)
        frames.append(rng.poisson(brightness.clip(0) * workload.counts_per_pixel).astype(np.int16))
    write_mrc_movie(folder / f"Movies/movie_{seed}.mrc", np.array(frames))
    return scene


def with_true_ctf(folder: Path, job: str, scenes: list[ThonScene]) -> str:
    tables = read_tables(folder / job / "corrected_micrographs.star")
    for label, values in {
        "rlnDefocusU": [one.defocus_angstrom + one.astigmatism_angstrom / 2 for one in scenes],
        "rlnDefocusV": [one.defocus_angstrom - one.astigmatism_angstrom / 2 for one in scenes],
        "rlnDefocusAngle": [one.angle_deg for one in scenes],
    }.items():
        tables["micrographs"].columns[label] = [format_value(value) for value in values]
    write_star(folder / job / "true_ctf.star", tables)
    return f"{job}/true_ctf.star"


def run(folder: Path, *words: object) -> None:
    subprocess.run(list(map(str, words)), cwd=folder, check=True, stdout=subprocess.DEVNULL)


def reconstruct(folder: Path, programs: Path, micrographs: str) -> np.ndarray:
    run(
        folder, programs / "relion_preprocess", "--i", micrographs, "--coord_dir", "Picks/",
        "--coord_suffix", "_pick.star", "--part_star", "particles.star", "--part_dir", "Extract/",
        "--extract", "--extract_size", BOX, "--norm", "--bg_radius", 3 * BOX // 8, "--invert_contrast",
    )  # fmt: skip
    run(
        folder,
        programs / "relion_reconstruct",
        "--i",
        "particles.star",
        "--o",
        "map.mrc",
        "--ctf",
        "--pad",
        2,
    )
    return mrcfile.read(folder / "map.mrc")


def shell_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two maps inside a soft sphere, for the shells from 1 to Nyquist."""
    radius = np.linalg.norm(np.indices(first.shape) - BOX // 2, axis=0)
    mask = np.cos(np.pi / 2 * np.clip((radius - 0.35 * BOX) / (0.1 * BOX), 0, 1)) ** 2
    a, b = (np.fft.fftshift(np.fft.fftn(volume * mask)).ravel() for volume in (first, second))
    cross, *powers = (
        np.bincount(np.rint(radius).astype(int).ravel(), (u * v.conj()).real)
        for u, v in ((a, b), (a, a), (b, b))
    )
    return (cross / np.sqrt(powers[0] * powers[1]))[1 : BOX // 2]


def draw(curves: dict[str, np.ndarray], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
    for (name, curve), style in zip(curves.items(), ("-", ":", "-"), strict=True):
        axes.plot(LINE[1 : BOX // 2], curve, style, label=name)
    spacings = np.array([20, 10, 6, 4, 3, 2.5])
    axes.set(xticks=1 / spacings, xticklabels=[f"{spacing:g}" for spacing in spacings], ylim=(0, 1.02))
    axes.set(xlabel="Resolution, Å", ylabel="FSC with the true density (simulated)")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = common_parser(__doc__, "ctf_map.jsonl")
    parser.add_argument("--movies", type=int, default=2, help="how many (2)")
    parser.add_argument("--side", type=int, default=3072, help="of their frames, in pixels (3072)")
    parser.add_argument("--picture", type=Path, help="draw the curves here; needs matplotlib")
    arguments = parser.parse_args()
    if not arguments.relion:
        parser.error("RELION's programs are needed; give --relion")
    results, folder = Results(arguments.json), arguments.work / "ctf_map"
    workload = replace(WORKLOAD, width=arguments.side, height=arguments.side)
    project, atoms = Project.create(folder, workload), draw_atoms(np.random.default_rng(0))
    (folder / "Picks/Movies").mkdir(parents=True, exist_ok=True)
    seeds = range(101, 101 + arguments.movies)
    scenes = [write_movie(folder, workload, seed, atoms) for seed in seeds]
    project.write_list([f"Movies/movie_{seed}.mrc" for seed in seeds])
    flags = ["--i", "movies.star", "--j", min(len(CORES), 4), *project.motioncorr_flags()]
    ours = [sys.executable, "-m", "relion_mc", "motioncorr", "--device", arguments.device, "--ctf"]
    run(folder, *ours, *flags, "--o", "MotionCorr/job001/", *arguments.flags.split())
    run(folder, arguments.relion, *flags, "--o", "MotionCorr/job002/")
    tables = {
        "relion_mc, its own CTF": "MotionCorr/job001/micrographs_ctf.star",
        "relion_mc, true CTF": with_true_ctf(folder, "MotionCorr/job001", scenes),
        "RELION, true CTF": with_true_ctf(folder, "MotionCorr/job002", scenes),
    }
    truth, programs = density(atoms), Path(arguments.relion).parent
    curves = {
        name: shell_correlation(reconstruct(folder, programs, table), truth) for name, table in tables.items()
    }
    for name, curve in curves.items():
        half = 1 / np.interp(-0.5, -np.minimum.accumulate(curve), LINE[1 : BOX // 2])
        least_lead = (curve - curves["RELION, true CTF"]).min()
        figures = {
            "fsc_half_angstrom": float(half),
            "mean_fsc": float(curve.mean()),
            "least_lead": float(least_lead),
        }
        results.add(name, figures, {"fsc": curve.round(4).tolist()})
    if arguments.picture:
        draw(curves, arguments.picture)


if __name__ == "__main__":
    main()
