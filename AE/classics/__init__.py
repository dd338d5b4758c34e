"""The named programs of the code-size case: the user's own copy, or else a stand-in that was written here."""

import os
from pathlib import Path

from supersonic.protocol import BadInput, Program
from supersonic_tasks.llvm.service import SUFFIXES

VARIABLE = "SUPERSONIC_DATAPATH"
STAND_INS = Path(__file__).parent
NAMES = (
    *("mandel-text", "revertBits", "hello", "spellcheck", "wordfreq", "reversefile", "lists1", "misr", "whetstone"),
    *("queens", "lists", "dt", "wc", "linpack-pc", "perlin", "objinst", "puzzle", "smallpt", "blowfish", "crc32"),
    *("dijkstra", "patricia", "qsort", "sha", "stringsearch", "stringsearch2", "susan", "adpcm", "dry", "bitcount"),
    *("recursive", "rijndael", "bzip2", "ghostscript", "gsm", "ispell", "jpeg-c", "jpeg-d", "lame", "tiff2bw"),
    *("tiff2rgba", "tiffdither", "tiffmedian"),
)
STANDARD = NAMES[:24:2]


class Missing(BadInput):
    pass


def find(name: str, datapath: Path | None = None) -> Program:
    """Its project is `classics` if it is the user's, and `stand-ins` if it is ours."""
    given = datapath or os.environ.get(VARIABLE)
    if given and not os.path.isdir(given):
        raise BadInput(f"the folder of programs {given} (--datapath, {VARIABLE}) is not there")
    for folder, project in ((given, "classics"), (STAND_INS, "stand-ins")):
        for suffix in SUFFIXES if folder else ():
            if (file := Path(folder or "", name + suffix)).is_file():
                return Program(name, str(file.absolute()), project=project)
    where = f"in {given}" if given else f"in a folder, and name that with --datapath or {VARIABLE}"
    raise Missing(f"{name} has no stand-in. Put it, as one file such as {name}.c or {name}.bc, {where}")
