from dataclasses import replace

import pytest

from AE.storage import records
from AE.studies import runner
from AE.studies.catalogue import STANDARD
from supersonic import BadInput

TINY = replace(STANDARD["3"], programs=("hello",), methods=("client", "random"), evaluations=2)


def test_it_resumes_and_refuses_to_mix_budgets(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_outcomes", lambda cells, jobs: (each.run() for each in cells))  # Not in processes.
    (first,), said = runner.run(replace(TINY, methods=("client",)), tmp_path), []
    both = runner.run(TINY, tmp_path, say=said.append)
    assert (both[0].provenance, both[0].seconds) == (first.provenance, first.seconds)
    assert first.provenance["options"] == {"check": "{program}"}
    assert len(said) == 1
    assert "hello (stand-in), random" in said[0]
    with pytest.raises(BadInput, match="another budget"):
        runner.run(replace(TINY, evaluations=4), tmp_path)
    assert len(records.read(tmp_path, "size")) == 2
