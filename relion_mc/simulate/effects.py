"""What real movies have besides a specimen and counting noise. An effect of strength 0 is left out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace

from relion_mc.errors import InputError, require


def _effect(usual: float, meaning: str, most: float = 1.0) -> float:
    return field(default=0.0, metadata={"usual": usual, "meaning": meaning, "most": most})


@dataclass(frozen=True, kw_only=True)
class Effects:
    """The strength of each effect. All movies of a workload share the detector's and the beam's edge."""

    # The detector
    smooth_gain_error: float = _effect(0.02, "RMS error of the gain, blurred by a Gaussian of 1.5 px", 0.2)
    block_gain_error: float = _effect(0.04, "RMS error of the gain, the same within each 2 x 2 pixels", 0.2)
    subpixel_bias: float = _effect(0.12, "excess of one pixel in each 2 x 2, taken from the other three")
    chip_blocks: float = _effect(0.02, "RMS error of the gain between the 8 x 2 blocks of the chip", 0.2)
    dust: float = _effect(3, "specks of 4 to 25 px on the sensor, which the gain does not know", 1000)
    wild_gain: float = _effect(5, "pixels whose gain is 30 to 300 times too high", 1000)
    dark: float = _effect(0.43, "RMS of a streaky dark level that was not subtracted, in electrons", 10)
    banding: float = _effect(0.1, "RMS offset of each row, new in each frame, in electrons", 10)
    mtf: float = _effect(0.6, "width of the Gaussian over which each electron is spread, in pixels", 5)
    integrating: float = _effect(0.6, "relative spread of the signal that one electron leaves")
    coincidence_loss: float = _effect(0.15, "share of the electrons lost because they land together", 0.5)
    scaled: float = _effect(32, "frames are stored gain-corrected, with this many counts an electron", 1000)
    # The beam
    beam_edge: float = _effect(0.1, "share of the frame outside the beam, whose edge has Fresnel fringes")
    shadow: float = _effect(0.6, "share of the frame in the blurred, stationary shadow of a grid bar")
    blank_frames: float = _effect(0.1, "share of the frames, at the start, without any beam")
    beam_lost: float = _effect(0.5, "share of the frames, at the end, without any beam")
    dim_frames: float = _effect(0.7, "share of the beam that the first and the last frame lack")
    unequal_frames: float = _effect(0.5, "the frames' doses fall from 1 + this to 1 - this times the mean")
    repeated_frames: float = _effect(1, "frames in the middle that are copies of the one before", 1000)
    # The specimen
    gold_beads: float = _effect(8, "balls of 100 A that take 60 % of the beam and do not fade", 1000)
    crystalline_ice: float = _effect(5, "discs of 300 A with flickering fringes of 3.7 A", 1000)
    sliding_frost: float = _effect(4, "dark lumps that slide 20 A over the specimen", 1000)
    thick_ice: float = _effect(0.8, "share of the beam that the ice takes; the contrast falls as much")
    carbon_edge: float = _effect(0.3, "share of the frame on grainy carbon")
    lattice: float = _effect(0.1, "RMS contrast of a 2D crystal with a cell of 62 A")
    filaments: float = _effect(6, "filaments 180 A wide, with a repeat of 40 A, in ice without texture", 1000)
    sparse_particles: float = _effect(0.1, "share of the frame under particles, in ice without texture")
    shared_specimen: float = _effect(1, "all movies show the same specimen, as the tilts of a series do")
    # The motion
    bending: float = _effect(2.9, "the local motion's wavelengths are divided by this", 100)
    stage_drift: float = _effect(150, "steady drift over the movie, in A", 2000)
    burst: float = _effect(12, "motion within the first two frames, in A", 2000)
    vibration: float = _effect(1.5, "RMS shift of each frame by itself, in A", 2000)
    jump: float = _effect(15, "a step between two frames, in A", 2000)
    doming: float = _effect(5, "motion of the edges towards the centre, in A", 200)
    crack: float = _effect(5, "motion of one side of a crack against the other, in A", 200)

    def __post_init__(self) -> None:
        require(
            (
                0 <= getattr(self, effect.name) <= effect.metadata["most"],
                f"strength of {effect.name}",
                f"0 to {effect.metadata['most']:g}",
                getattr(self, effect.name),
            )
            for effect in fields(self)
        )

    def adding(self, words: Iterable[str]) -> "Effects":
        """These effects and more, each given as NAME for its usual strength, or as NAME=STRENGTH."""
        usual = {effect.name: effect.metadata["usual"] for effect in fields(self)}
        strengths = {}
        for word in words:
            name, equals, number = word.partition("=")
            if name not in usual:
                raise InputError(f"effect: expected one of {', '.join(usual)}; found {name!r}")
            try:
                strengths[name] = float(number if equals else usual[name])
            except ValueError:
                raise InputError(f"strength of {name}: expected a number, found {number!r}") from None
        return replace(self, **strengths)

    @property
    def present(self) -> dict[str, float]:
        return {name: strength for name, strength in vars(self).items() if strength}

    @property
    def is_analogue(self) -> bool:
        """The frames hold something other than whole electrons."""
        return any((self.dark, self.banding, self.mtf, self.integrating, self.scaled))


def count(strength: float) -> int:
    """How many things an effect of this strength adds."""
    return math.ceil(strength)


def describe_effects() -> str:
    """One line for each effect, with its usual strength."""
    return "\n".join(
        f"  {effect.name + '=' + format(effect.metadata['usual'], 'g'):26}{effect.metadata['meaning']}"
        for effect in fields(Effects)
    )
