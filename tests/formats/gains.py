"""Writers of gain files, and samples of defect lists."""

import struct

import numpy as np
import tifffile

FALCON_XML = "<defects><point>1,2</point><area>3,4,4,6</area><col>9-10</col><row>12-12</row></defects>"
SERIALEM = """CameraSizeX 32
CameraSizeY 24
RotationAndFlip 7
WasScaled 1
K2Type 1
UsableArea 1 0 23 30
PartialBadColumn 4 2 3 5
PartialBadRow 8 1 10 12
BadPixels 20 2 21 3
BadColumns 25 26
BadRows 15
"""


def write_falcon_gain(path, values, xml=FALCON_XML):
    tags = [(65100, 7, len(xml), xml.encode(), True)] if xml else []
    tifffile.imwrite(path, values.astype(np.float32), compression="lzw", extratags=tags, metadata=None)


def write_dm4(path, stored):
    """A DM4 file with a thumbnail and then the image, as DigitalMicrograph orders them."""

    def tag(kind, name, body):
        return struct.pack(">BH", kind, len(name)) + name.encode() + struct.pack(">Q", len(body)) + body

    def group(*tags):
        return struct.pack(">2BQ", 0, 1, len(tags)) + b"".join(tags)

    def value(name, types, data):
        return tag(21, name, b"%%%%" + struct.pack(f">{len(types) + 1}Q", len(types), *types) + data)

    def image(pixels):
        sizes = [value("", [5], struct.pack("<I", size)) for size in pixels.shape[::-1]]
        data = value("Data", [20, 6, pixels.size], pixels.astype("<f4").tobytes())
        tags = group(data, value("DataType", [5], struct.pack("<I", 2)), tag(20, "Dimensions", group(*sizes)))
        return tag(20, "", group(tag(20, "ImageData", tags)))

    root = group(tag(20, "ImageList", group(image(np.zeros((2, 2))), image(stored))))
    path.write_bytes(struct.pack(">IQI", 4, len(root), 1) + root + bytes(8))
