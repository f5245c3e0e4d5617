"""From a dose as people know it to the fractions of a movie and the dose of each."""

from relion_mc.acquisition.metadata import is_eer
from relion_mc.acquisition.readers.integration import Fractions, Integration
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.movies.readers import open_movie
from relion_mc.formats.movies.summed import SummedMovie


def open_integrated(path: str, integration: Integration, eer_upsampling: int = 1) -> tuple[Movie, Fractions]:
    """A movie of any format, in the fractions of an integration file."""
    if is_eer(path):
        movie = open_movie(path, lambda count: integration.fractions(count).sizes, eer_upsampling)
    else:
        movie = open_movie(path)
    raw_frames = movie.raw_frames
    fractions = integration.fractions(raw_frames)
    if not movie.is_eer and max(fractions.sizes) > 1:
        movie = SummedMovie(movie, fractions.sizes)
    if raw_frames != integration.raw_frames:
        movie.warnings.append(
            f"it has {raw_frames} raw frames, and {integration.path} describes {integration.raw_frames}; "
            "the file's last line was stretched or cut to fit"
        )
    return movie, fractions
