import pytest

from supersonic.protocol import MachineFault
from supersonic_tasks.common.machine import downloads


def test_a_package_with_another_hash_is_refused_and_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERSONIC_HOME", str(tmp_path))
    with pytest.raises(MachineFault, match=r"(?i)zopfli 0\.4\.3.*hash"):
        downloads.source_package("zopfli", "0.4.3", "0" * 64)
    assert not list(tmp_path.rglob("*.c")) + list(tmp_path.rglob(".complete"))
