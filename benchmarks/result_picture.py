"""The README's picture: a model's events over some seconds of a recording that it did not train on.

python benchmarks/result_picture.py RUN AUDIO docs/result.png [--start 1 --seconds 3]
"""

import argparse
import io
from pathlib import Path

from PIL import Image

import earmark
from earmark.audio.source import Source
from earmark.features.extract import Extractor
from earmark.report.clips import decode_part
from earmark.report.spectrogram import draw_spectrogram
from earmark.report.style import literal, panels

COLOURS = 128  # few enough for a small file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "audio", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--start", type=float, default=1)
    parser.add_argument("--seconds", type=float, default=3)
    options = parser.parse_args()
    tagger, start, stop = earmark.Tagger.load(options.run), options.start, options.start + options.seconds
    feature, sound = tagger.plan.finest, decode_part(Source(options.audio), start, stop)
    heard = feature.model_copy(update={"fmin": 400, "fmax": min(feature.rate, sound.rate) / 2, "bins": 72})
    figure, (panel,) = panels(height=2.7)
    draw_spectrogram(panel, Extractor(sound).values(heard), heard, start=start)
    above = {"transform": panel.get_xaxis_transform(), "clip_on": False, "edgecolor": "white"}
    for tag, events in tagger.scan(options.audio).query("start >= @start and end <= @stop").groupby("tag"):
        spans, colour = list(zip(events.start, events.end - events.start, strict=True)), f"C{tagger.tags.index(tag)}"
        panel.broken_barh(spans, (1.02, 0.08), facecolor=colour, label=literal(tag), **above)
    panel.legend(loc="lower left", bbox_to_anchor=(0, 1.1), ncols=10, frameon=False, handlelength=1, columnspacing=1.2)
    figure.savefig(content := io.BytesIO(), format="png", dpi=100)
    Image.open(content).convert("RGB").quantize(
        COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE
    ).save(options.output, optimize=True)


if __name__ == "__main__":
    main()
