"""Small workloads with the effects of real detectors and specimens, alone and in their usual mixtures."""

from dataclasses import replace
from typing import Any

from relion_mc.simulate.effects import Effects
from relion_mc.simulate.workloads import Workload

# A small frame that bends as a full one does, with 8 A of drift and 2.3 A of local motion.
_CLEAN = Workload(
    width=1024,
    height=1024,
    frames=16,
    pixel_size_angstrom=1.1,
    voltage_kv=300.0,
    dose_per_frame_e_per_a2=2.0,
    patches=(3, 3),
    encoding="lzw8",
    rows_per_strip=8,
    signal=3.0,
    drift=0.6,
    effects=Effects(bending=2.9),
)
_WEAK = replace(_CLEAN, signal=1.0)
# One tilt of a series, with 20 A of drift.
_TILT = replace(
    _CLEAN,
    frames=8,
    pixel_size_angstrom=2.7,
    dose_per_frame_e_per_a2=0.3,
    defocus_um=4.0,
    patches=(1, 1),
    dose_weighting=False,
    drift=3.0,
    local_motion=0.5,
    effects=Effects(stage_drift=17),
)


def _scene(base: Workload, effects: str = "", **changes: Any) -> Workload:
    return replace(base, effects=base.effects.adding(effects.split()), **changes)


CLEAN_SCENES = {"clean": _CLEAN, "clean_weak": _WEAK, "clean_tilt": _TILT}
# Effects that mislead a plain estimator.
HARD_SCENES = {
    "shadow": _scene(_CLEAN, "shadow"),
    "block_gain_error": _scene(_CLEAN, "block_gain_error"),
    "block_gain_error_weak": _scene(_WEAK, "block_gain_error=0.03"),
    "subpixel_bias": _scene(_CLEAN, "subpixel_bias"),
    "subpixel_bias_weak": _scene(_WEAK, "subpixel_bias"),
    "smooth_gain_error": _scene(_WEAK, "smooth_gain_error"),
    "wild_gain": _scene(_WEAK, "wild_gain"),
    "dark": _scene(_CLEAN, "dark", encoding="deflate16"),
    "beam_edge": _scene(_WEAK, "beam_edge"),
    "gold_beads": _scene(_TILT, "gold_beads", signal=0.1),
    "gold_beads_weak": _scene(_TILT, "gold_beads", signal=0.01),
    "crystalline_ice": _scene(_CLEAN, "crystalline_ice"),
    "repeated_frame": _scene(_WEAK, "repeated_frames"),
}
MIXED_SCENES = {
    "k3_mixture": _scene(
        _WEAK,
        "block_gain_error=0.03 subpixel_bias coincidence_loss beam_edge=0.05 dust wild_gain "
        "crystalline_ice=2",
        width=2048,
        height=1536,
        pixel_size_angstrom=0.55,
        signal=2.0,
    ),
    "falcon_mixture": _scene(
        _WEAK,
        "smooth_gain_error=0.01 chip_blocks=0.01 beam_edge=0.05 dust dim_frames crystalline_ice=2",
        signal=2.0,
        obstacle="foil",
    ),
    "tilt_mixture": _scene(
        _TILT, "gold_beads shadow=0.2 smooth_gain_error=0.01 dust shared_specimen", signal=0.3
    ),
}
# Effects that an estimator should take in its stride.
MILD_SCENES = {
    "mtf": _scene(_CLEAN, "mtf", encoding="deflate16"),
    "integrating": _scene(_CLEAN, "integrating mtf", encoding="deflate16"),
    "coincidence_loss": _scene(_CLEAN, "coincidence_loss"),
    "scaled": _scene(_CLEAN, "scaled", encoding="deflate16"),
    "float": _scene(_CLEAN, "scaled=1", encoding="float32"),
    "chip_blocks": _scene(_CLEAN, "chip_blocks"),
    "dust": _scene(_CLEAN, "dust"),
    "banding": _scene(_CLEAN, "banding", encoding="deflate16"),
    "foil": _scene(_CLEAN, obstacle="foil"),
    "carbon_edge": _scene(_CLEAN, "carbon_edge"),
    "sliding_frost": _scene(_CLEAN, "sliding_frost"),
    "lattice": _scene(_WEAK, "lattice"),
    "filaments": _scene(_CLEAN, "filaments"),
    "sparse_particles": _scene(_CLEAN, "sparse_particles"),
    "crack": _scene(_CLEAN, "crack"),
    "blank_frames": _scene(_CLEAN, "blank_frames"),
    "dim_frames": _scene(_CLEAN, "dim_frames"),
    "unequal_frames": _scene(_CLEAN, "unequal_frames"),
    "burst": _scene(_CLEAN, "burst"),
    "vibration": _scene(_CLEAN, "vibration"),
    "jump": _scene(_CLEAN, "jump"),
    "doming": _scene(_CLEAN, "doming"),
    "wild_drift": _scene(_CLEAN, "stage_drift"),
    "fine_pixels": _scene(_CLEAN, "bending=4", width=2048, height=2048, pixel_size_angstrom=0.4),
    "coarse_pixels": _scene(_TILT, pixel_size_angstrom=7.0, dose_per_frame_e_per_a2=0.1),
    "many_frames": _scene(_CLEAN, frames=120, dose_per_frame_e_per_a2=0.03 / 1.1**2),
}
# Movies that a corrector should flag.
BAD_SCENES = {
    "empty_hole": _scene(_CLEAN, "dust", signal=0.0),
    "no_beam": _scene(_CLEAN, "dark banding=0.02 blank_frames=1", encoding="deflate16"),
    "beam_lost": _scene(_CLEAN, "beam_lost"),
    "grid_bar": _scene(_CLEAN, "shadow=0.95"),
    "thick_ice": _scene(_WEAK, "thick_ice=0.9"),
}
SCENES: dict[str, Workload] = CLEAN_SCENES | HARD_SCENES | MIXED_SCENES | MILD_SCENES | BAD_SCENES
