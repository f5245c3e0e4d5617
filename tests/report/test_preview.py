import imagecodecs
import numpy as np
import pytest

from relion_mc.report.preview import decode_preview, encode_preview
from tests.support import correlation


def test_the_micrograph_keeps_its_orientation():
    thumbnail = np.random.default_rng(0).normal(1000, 1, (45, 70)).astype(np.float32)
    thumbnail[5:15, 50:65] += 20
    jpeg = encode_preview(thumbnail, None)
    preview = decode_preview(jpeg)
    assert (preview.shape, preview.micrograph_shape, preview.spectrum_size) == ((45, 70), (45, 70), 0)
    image = imagecodecs.jpeg8_decode(jpeg)
    assert image[6:14, 51:64].min() > 220 and image[25:].max() < 170


@pytest.mark.parametrize("size", [512, 1030])
def test_weak_thon_rings_show_beside_a_huge_central_peak(size):
    def radius(side):
        return np.hypot(*np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]) / (side / 2)

    def rings(part_of_nyquist):
        return np.cos(60 * part_of_nyquist + 60 * part_of_nyquist**2)

    noise = np.random.default_rng(0).normal(0, 0.03, (size, size))
    spectrum = 1e-4 * (1 + 0.03 * rings(radius(size)) + noise) / (0.01 + radius(size)) ** 1.5
    spectrum[size // 2, size // 2] = 1e4
    jpeg = encode_preview(np.zeros((30, 33), np.float32), spectrum, 1.2)
    preview = decode_preview(jpeg)
    side = preview.spectrum_size
    shown = imagecodecs.jpeg8_decode(jpeg)[:side, -side:]
    assert preview.edge_angstrom == pytest.approx(3, abs=0.03)
    expected = rings(radius(side) * 2.4 / preview.edge_angstrom)
    band, left = (radius(side) > 0.3) & (radius(side) < 1), np.arange(side) < side // 2
    assert correlation(shown[band & left], expected[band & left]) > 0.45
    assert correlation(shown[band & ~left], expected[band & ~left]) > 0.85


def test_noise_is_not_stretched_into_rings():
    spectrum = np.random.default_rng(0).normal(1, 0.1, (256, 256))
    shown = imagecodecs.jpeg8_decode(encode_preview(np.zeros((8, 8), np.float32), spectrum))
    assert shown[128, -120:].std() < 3


def test_a_fit_lies_beside_its_spectrum_with_no_rotational_average():
    rng = np.random.default_rng(0)
    spectrum = np.kron(rng.normal(size=(16, 16)), np.ones((8, 8)))
    spectrum += np.roll(spectrum[::-1, ::-1], 1, (0, 1))  # Symmetric about the origin, as any spectrum is.
    model = np.cos(np.hypot(*np.ogrid[-64:0, -64:0]) / 2)
    diagnostic = spectrum.copy()
    diagnostic[:64, :64], diagnostic[:64, 64:] = model, model[:, ::-1]
    shown = imagecodecs.jpeg8_decode(encode_preview(np.eye(8), diagnostic, 1.5, fitted=True))[:, -128:]
    assert correlation(shown[:64, :64], model) > 0.95
    assert correlation(shown[:, 64:], spectrum[:, 64:]) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
@pytest.mark.parametrize("size", [2, 40, 64])
def test_blank_and_broken_images_are_grey(value, size):
    image = np.full((size, size), value, np.float32)
    assert np.ptp(imagecodecs.jpeg8_decode(encode_preview(image, image))) == 0


def test_cut_and_foreign_files_are_no_previews():
    jpeg = encode_preview(np.eye(16, dtype=np.float32), None)
    foreign = bytes(imagecodecs.jpeg8_encode(np.eye(16, dtype=np.uint8)))
    for data in (b"", jpeg[:-9], foreign, jpeg.replace(b"[[", b"[{", 1)):
        assert decode_preview(data) is None
