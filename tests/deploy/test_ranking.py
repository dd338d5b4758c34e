from types import SimpleNamespace

import numpy as np
import pytest

from supersonic.deploy.ranking import SEARCH_FACTOR, Ranking
from supersonic.learning.models.effects import EFFECTS, NONE
from supersonic.protocol import Choice

SITES = 96


def first_choice(chances_of_a_gain, scores):
    """Rank two plain actions beside many sites, which never gain and all score 0."""
    choices = [Choice("rebuild", str(site), ()) for site in range(SITES)]
    episode = SimpleNamespace(
        problem=SimpleNamespace(actions=("first", "second", "rebuild")),
        place=SimpleNamespace(choices=choices),
        mask=np.array([True, True, False, *[True] * SITES]),
    )
    chances = np.zeros((len(episode.mask), len(EFFECTS)))
    chances[:2, -1] = chances_of_a_gain
    chances[:, NONE] = 1 - chances[:, -1]
    rated = np.array([*scores, *[0] * (1 + SITES)])
    ranking = Ranking(lambda _: rated, lambda _: chances, lambda each: np.zeros((len(each), 1)), SEARCH_FACTOR)
    return ranking(episode)


def test_many_sites_that_score_alike_do_not_let_a_small_lead_in_score_outweigh_twice_the_gain():
    assert first_choice((0.4, 0.2), scores=(1.0, 1.3)) == 0


@pytest.mark.parametrize(("scores", "chosen"), [((1, -1), 0), ((-1, 1), 1)])
def test_the_scorer_decides_between_searches_that_promise_about_as_much(scores, chosen):
    assert first_choice((0.4, 0.3), scores) == chosen
