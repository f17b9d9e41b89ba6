"""Scans, screenshots and photographs, through OCR."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageChops, ImageFilter, ImageOps, ImageStat, TiffImagePlugin

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers import ocr
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.source import Source

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM", "ICO")  # others would start Ghostscript
_FAILURES = (OSError, SyntaxError, ValueError, EOFError, TypeError)  # Pillow's, on damaged data
_BYTES_PER_PIXEL = 12  # with the copies that preparing it takes
_MOST_PIXELS, _LONGEST_SIDE = 20_000_000, 32_000  # of what Tesseract is given
_SCREEN_PIXELS, _SCREEN_WIDTH, _SCREEN_DPI = 2_500_000, 1_400, 96
_ICON_SIDE, _LOWEST_LINE = 128, 10
_LOGO_PIXELS, _PAGE_PIXELS = 160_000, 400_000
_GLANCE = 600  # pixels a side, at which print is still rough
_SUBFILE_TYPE, _PREVIEW = 254, 1


def read(source: Source) -> Document:
    outline, doubtful = Outline(), list[int]()
    with _opened(source.data) as image:
        frames = _frames(image)
        if len(frames) == 1 and _is_icon(*image.size):
            return Document([])
        if obstacle := ocr.unavailable_reason(source):
            raise UnreadableError(f"it is a picture, and {obstacle}")
        source.count_pages(len(frames))
        for number, frame in enumerate(frames, 1):
            image.seek(frame)
            found = ocr.recognise(source, *_prepared(source, image))
            page = number if len(frames) > 1 else None
            for paragraph in found.paragraphs:
                if isinstance(paragraph, str):
                    outline.add("text", paragraph, page=page)
                else:
                    outline.table(paragraph, page=page)
            doubtful += [number] * found.is_doubtful
            source.progress()
    where = f" on page {', '.join(map(str, doubtful[:10]))}{'…' * (len(doubtful) > 10)}" if len(frames) > 1 else ""
    warning = f"OCR is unsure of the text{where}; use a sharper scan, or install its language for Tesseract"
    return Document(outline.blocks, warnings=[warning] if doubtful else [])


def as_seen(data: bytes, page: int, most: tuple[int, int]) -> tuple[Image.Image, int]:
    """That page or the last, upright and no larger than `most`; and the number of pages."""
    with _opened(data) as image:
        frames = _frames(image)
        image.seek(frames[min(page, len(frames)) - 1])
        image.draft(None, most)
        upright = ImageOps.exif_transpose(image)
        seen = (_grey(upright) if upright.mode.startswith(("I", "F", "LAB")) else upright).convert("RGBA")
        seen.thumbnail(most)
        return seen, len(frames)


def is_decoration(data: bytes) -> bool:
    """Whether a picture set in a message is of the size of a logo or a banner. A broken one counts too."""
    try:
        with _opened(data) as image:
            return image.width * image.height < _LOGO_PIXELS
    except UnreadableError:
        return True


def may_be_a_page(source: Source, data: bytes) -> bool:
    """Whether a picture beside text is worth the seconds that OCR takes: a scan or a screenshot, and no photograph."""
    try:
        with _opened(data) as image:
            if (pixels := image.width * image.height) * _BYTES_PER_PIXEL > source.settings.max_read_mb * 1e6:
                return True  # reading it names the limit
            image.draft("L", (_GLANCE, _GLANCE))
            return pixels >= _PAGE_PIXELS and looks_written(_grey(image))
    except UnreadableError:
        return False  # its program shows a blank, so no text is lost


def looks_written(grey: Image.Image) -> bool:
    """Fine, sharp marks on a ground that is mostly of one tone, as paper is, or quite flat, as a screen's panes are."""
    small = ImageOps.contain(grey, (_GLANCE, _GLANCE), Image.Resampling.BOX) if min(grey.size) > _GLANCE // 4 else grey
    contrasts = ImageChops.difference(small, small.filter(ImageFilter.BoxBlur(2))).histogram()
    shades, pixels = small.histogram(), small.width * small.height
    ground, tone = max((sum(shades[darkest : darkest + 80]), darkest) for darkest in range(0, 256, 8))
    least = 0.6 if tone >= 80 else 0.8  # dense print greys paper, and many photographs have a dark ground
    is_even = (ground > least * pixels and sum(contrasts[:4]) > 0.25 * pixels) or contrasts[0] > 0.5 * pixels
    return is_even and sum(contrasts[25:]) > 0.001 * pixels


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    # Pillow's own bound refuses a modern phone's photographs. `_prepared` keeps one that follows the settings.
    bound, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            yield image
    except _FAILURES as error:
        raise UnreadableError(DAMAGED) from error
    finally:
        Image.MAX_IMAGE_PIXELS = bound


def _frames(image: Image.Image) -> list[int]:
    """A TIFF's pages, without its previews. Further frames of other formats are an animation or a depth map."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return [0]
    pages = []
    for frame in range(image.n_frames):
        image.seek(frame)
        if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _PREVIEW:
            pages.append(frame)
    image.seek(pages[0] if pages else 0)
    return pages or [0]


def _is_icon(width: int, height: int) -> bool:
    shorter, longer = sorted((width, height))
    return shorter < _LOWEST_LINE or (longer <= _ICON_SIDE and longer < 1.5 * shorter)


def _prepared(source: Source, image: Image.Image) -> tuple[Image.Image, int]:
    """Upright, dark on light, and of a size at which Tesseract reads best; and its resolution."""
    pixels = image.width * image.height
    if pixels * _BYTES_PER_PIXEL > source.settings.max_read_mb * 1e6:
        source.relies_on("max_read_mb")
        raise UnreadableError(f"it has {pixels:,} pixels; scale it down, or raise WELLREAD_MAX_READ_MB to read it")
    across, down = (float(each) for each in image.info.get("dpi") or (0, 0))
    stretch = across / down if 50 < down < across / 1.5 < 300 else 1  # a fax has half as many rows as it should
    image.draft("L", image.size)
    grey = _grey(ImageOps.exif_transpose(image))
    if ImageStat.Stat(grey).median[0] < 80:
        grey = ImageOps.invert(grey)
    is_small = pixels <= _SCREEN_PIXELS or grey.width <= _SCREEN_WIDTH
    wanted = 2 if is_small and not across >= 190 else 1
    scale = min(wanted, math.sqrt(_MOST_PIXELS / pixels / stretch), _LONGEST_SIDE / max(grey.size) / stretch)
    size = max(round(grey.width * scale), 1), max(round(grey.height * scale * stretch), 1)
    usual_dpi = _SCREEN_DPI if is_small else 300
    dpi = across if 100 <= across <= 1200 else usual_dpi  # a camera's 72 means nothing
    return grey.resize(size, Image.Resampling.LANCZOS), round(dpi * scale)


def _grey(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # converting would clip all but the darkest values to white
        wide = image.convert("F")
        values = wide.getextrema()
        low, high = (each for each in values if not isinstance(each, tuple))
        return wide.point(lambda value: (value - low) * (255 / ((high - low) or 1))).convert("L")
    if image.mode == "LAB":
        return image.getchannel("L")
    if not image.has_transparency_data:
        return image.convert("L")
    grey, alpha = image.convert("RGBA").convert("LA").split()
    darkest = next((value for value, count in enumerate(grey.histogram(alpha)) if count), 0)
    ground = Image.new("L", image.size, 0 if darkest > 160 else 255)  # light writing needs a dark ground
    ground.paste(grey, mask=alpha)
    return ground
