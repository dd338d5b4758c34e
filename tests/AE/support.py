from AE.storage.records import Record


def record(program, method, curve, seed=0, stand_in=False):
    facts = {"digest": "", "client": "", "budget": [10, None], "metric": "bytes", "baseline_name": "-Oz", "baseline": 9}
    found = {"evaluations": 10, "seconds": 5.0, "curve": curve, "ratio": curve[-1][2] if curve else 1.0}
    rest = {"interval": None, "check": "tested", "note": "", "figures": {}, "provenance": {}}
    return Record(program, method, seed, stand_in, **facts, **found, **rest)
