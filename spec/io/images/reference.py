"""Writes small pictures of each sort, and expected.safetensors with what Pillow makes of them."""

import struct
import zlib
from pathlib import Path

import numpy
import safetensors.numpy
from PIL import Image, ImageOps, PngImagePlugin

HERE = Path(__file__).parent
picture = Image.fromarray(numpy.random.default_rng(1).integers(0, 256, (9, 13, 4), dtype=numpy.uint8))
rgb, expected = picture.convert("RGB"), {}


def keep(name, image):
    expected[name] = numpy.ascontiguousarray(numpy.atleast_3d(image).transpose(2, 0, 1))


def write(name, image, **options):
    image.save(HERE / name, **options)
    keep(name, ImageOps.exif_transpose(Image.open(HERE / name)).convert("RGBA"))


def write_interlaced(name, pixels):
    """With 16 bits, which Pillow reads but cannot write."""
    passes = (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)
    wide = (pixels.astype("u2") * 257).astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for x, y, dx, dy in passes for row in wide[y::dy, x::dx])
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 6, 0, 0, 1)
    with open(HERE / name, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for kind, data in (b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b""):
            PngImagePlugin.putchunk(file, kind, data)
    keep(name, Image.open(HERE / name))


write_interlaced("interlaced.png", numpy.array(picture))
gamma = PngImagePlugin.PngInfo()
gamma.add(b"gAMA", struct.pack(">I", 100000))
write("alpha.png", picture)
write("gamma.png", rgb, pnginfo=gamma)
write("palette.png", rgb.quantize(7), transparency=2)
write("bits.png", rgb.convert("1"))
Image.fromarray(numpy.uint16([[0, 0x4040, 0x8080, 0xFFFF]])).save(HERE / "deep.png")
write("progressive.jpg", rgb, progressive=True)
write("grey.jpg", rgb.convert("L"), optimize=True)
write("ink.jpg", rgb.convert("CMYK"), optimize=True)
for orientation in range(2, 9):
    exif = Image.Exif()
    exif.endian, exif[0x10F], exif[0x112] = "<>"[orientation % 2], "maker", orientation
    write(f"turned{orientation}.jpg", rgb.crop((0, 0, 3, 2)), exif=exif, optimize=True)
exif[0x112] = 6
write("turned.png", rgb.crop((0, 0, 3, 2)), exif=exif)

for name, method in ("bilinear", Image.BILINEAR), ("bicubic", Image.BICUBIC):
    for height, width in (4, 5), (18, 26), (20, 1):
        keep(f"{name} {height} {width}", rgb.resize((width, height), method))
safetensors.numpy.save_file(expected, HERE / "expected.safetensors")
