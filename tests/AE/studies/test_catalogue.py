import math

from AE.studies.catalogue import STANDARD, studies

CORES, NIGHT = 16, 12 * 3600


def test_a_cut_study_has_a_budget_of_evaluations_and_smaller_ablations():
    full, ablations = (each.cut_to(2) for each in studies("3", "full"))
    assert (full.evaluations, full.seconds) == (2, math.inf)
    assert ablations.effort == {"survey": 200, "validation": 1, "trials": 1}
    assert studies("3", "full")[1].cut_to(500).effort == studies("3", "full")[1].effort


def test_the_searches_of_the_full_scale_take_under_half_a_night():
    def seconds(study):
        runs = len(study.programs) * sum(len(study.seeds_of(each)) for each in study.methods)
        return runs * study.seconds / (CORES if study.name == "size" else 1)

    assert sum(seconds(studies(case, "full")[0]) for case in STANDARD) < NIGHT / 2
