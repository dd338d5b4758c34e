"""Frees the space of the evaluation store, and of scratch folders that nothing uses."""

import contextlib
from typing import Any

from supersonic.protocol import MachineFault
from supersonic.protocol.process import remove_abandoned
from supersonic.storage import limits
from supersonic.storage.database import InUse
from supersonic.storage.store import FILE, Store, cache_folder


def clean(keep: str | int = 0) -> dict[str, Any]:
    """Empty the store, or `keep` that much of its newest entries, such as "500MB". A damaged store is removed."""
    limit, folder = limits.size(str(keep), "--keep"), cache_folder()
    files = [folder / f"{FILE}{ending}" for ending in ("", "-journal", "-wal", "-shm")]

    def size() -> int:
        return sum(each.stat().st_size for each in files if each.exists())

    before = size()
    try:
        with contextlib.closing(Store(folder)) as store:
            if not (damage := store.damage()):
                store.trim(limit)
                store.compact()
    except InUse:
        raise
    except MachineFault as error:  # It may be that a full disk leaves no room to rewrite it.
        damage = str(error)
    if damage:
        for file in files:
            file.unlink(missing_ok=True)
    scratch = remove_abandoned()
    return {"store": str(folder), "before": before, "after": size(), "removed": bool(damage), "scratch": scratch}
