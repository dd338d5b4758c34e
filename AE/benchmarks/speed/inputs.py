"""Writes the inputs of the benchmark's programs. They are the same every time."""

import random
import shutil
from pathlib import Path

import numpy as np

WORDS, ROWS, SAMPLES = 360_000, 80_000, 2_000_000


def write(folder: Path) -> None:
    shutil.copytree(Path(__file__).with_name("inputs"), folder)
    rng = random.Random(1)
    vocabulary = ["".join(rng.choices("eeettaaooiinnsshrdlcumwfgypb", k=rng.randint(2, 10))) for _ in range(8000)]
    words = rng.choices(vocabulary, [1 / rank for rank in range(1, 8001)], k=WORDS)
    lines = [" ".join(words[at : at + 12]).capitalize() + rng.choice(".,") for at in range(0, WORDS, 12)]
    (folder / "words.txt").write_text("\n".join(lines) + "\n")
    marked = (each.replace(" ", rng.choice([" <br/>", " &amp; ", " <i>so</i> "]), 3) for each in lines)
    (folder / "words.xml").write_text("<book>\n" + "".join(f"<p>{each}</p>\n" for each in marked) + "</book>\n")
    rows = [
        (at, f"{rng.randint(2001, 2020)}-{rng.randint(1, 12)}", round(rng.expovariate(0.003), 2), rng.choice(words))
        for at in range(ROWS)
    ]
    (folder / "table.csv").write_text("".join(",".join(map(str, each)) + "\n" for each in rows))
    records = "".join('<t:row id="{}" month="{}"><t:sum>{}</t:sum>{}</t:row>\n'.format(*each) for each in rows[::2])
    (folder / "table.xml").write_text(f'<t:table xmlns:t="urn:table">\n{records}</t:table>\n')
    times = np.arange(SAMPLES) / 8000
    voice = sum(np.sin(2 * np.pi * each * (140 * times + 9 * np.sin(times))) / each for each in range(1, 6))
    noise = np.random.default_rng(1).normal(0, 150, SAMPLES)
    (voice * 5000 * np.sin(5 * times) ** 2 + noise).astype("<i2").tofile(folder / "voice.raw")
