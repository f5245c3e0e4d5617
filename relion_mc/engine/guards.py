"""The checks around every correction, in a job and in Python alike."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from relion_mc.errors import InputError
from relion_mc.motion.result import Correction


@contextmanager
def guarded() -> Iterator[None]:
    """Turn the faults that a movie's size or values cause into InputError, which fails that movie alone."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError as error:
        raise InputError(f"there is not enough memory for it. {error}".strip()) from None
    except np.linalg.LinAlgError as error:
        raise InputError(f"its pixel values defeat the alignment ({error})") from None


def check_finite(correction: Correction) -> None:
    if not (math.isfinite(correction.micrograph.mean) and np.isfinite(correction.motion.global_px).all()):
        raise InputError("its pixel values give a sum or shifts that are not finite")
