"""The environment variables that `supersonic-cc` reads."""

import os
import time

AUTO = "SUPERSONIC_AUTO"
"""If it is `size`, each link with LTO that has no recipe is compiled by the shipped policy."""
CARRY = "SUPERSONIC_CARRY"
"""Deploy sets it, to ask for objects that carry their unoptimised bitcode though nothing is tuned yet."""
MEMO = "SUPERSONIC_MEMO"
"""Deploy sets it to the folder of the compilations that its search has already made."""
RECIPES = "SUPERSONIC_RECIPES"
"""Names the `recipes.json` to use."""
REPLAYED = "SUPERSONIC_REPLAYED"
"""Names a log, to which each recipe that is applied is appended."""
STRICT = "SUPERSONIC_STRICT"
"""If it is set, and not to 0, a policy or recipe that cannot be applied in full fails the command."""
PROBES = "SUPERSONIC_PROBES"
"""Deploy sets it to a folder of marker files, to ask for units that record whether they run."""
TRAPS = "SUPERSONIC_TRAPS"
"""Deploy sets it to the name of a link, to ask for a file that crashes if it runs."""


def local_epoch() -> str:
    """Return the `SOURCE_DATE_EPOCH` that stops a compiler's clock at the present time. It reads that as UTC."""
    return os.environ.get("SOURCE_DATE_EPOCH") or str(int(time.time()) + time.localtime().tm_gmtoff)
