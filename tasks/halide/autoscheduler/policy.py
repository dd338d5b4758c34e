"""A learned heuristic. Written by supersonic export.

score(state, action, features) rates one choice. The state is the task's features of the present candidate,
unscaled. The features are the choice's own, unscaled. For an action that has none, give an empty list.

Leaving things as they are scores 0. Take a choice only if it scores above 0, and of rivals take the best.

The policy was trained to go on from the actions that are listed as its start.
"""

import math
import operator

STATE = ('whole', 'funcs', 'share', 'points', 'operations', 'reuse', 'reduction', 'scan', 'dimensions', 'bits',
 'output', 'recomputed', 'width', 'height', 'lanes', 'rows', 'inline', 'root', 'tile', 'slide', 'block',
 'share of arithmetic', 'share of idle lanes', 'share of idle threads', 'share of loops', 'share of cache',
 'share of memory', 'share of faults', 'share of spills', 'read back', 'split factor', 'inner is vectorised',
 'inner is unrolled', 'outer is parallel')
FEATURES = ('whole', 'funcs', 'share', 'points', 'operations', 'reuse', 'reduction', 'scan', 'dimensions', 'bits',
 'output', 'recomputed', 'width', 'height', 'lanes', 'rows', 'inline', 'root', 'tile', 'slide', 'block',
 'share of arithmetic', 'share of idle lanes', 'share of idle threads', 'share of loops', 'share of cache',
 'share of memory', 'share of faults', 'share of spills', 'read back', 'split factor', 'inner is vectorised',
 'inner is unrolled', 'outer is parallel', 'estimated gain', 'change in arithmetic', 'change in idle lanes',
 'change in idle threads', 'change in loops', 'change in cache', 'change in memory', 'change in faults',
 'change in spills', 'funcs moved', 'code', 'change in code', 'saved operations', 'saved scalar operations',
 'saved clamps', 'saved unrolled operations', 'saved long blocks', 'saved guarded operations',
 'saved guarded sums', 'saved loads', 'saved shifted loads', 'saved stalled loads', 'saved resampled loads',
 'saved uneven lanes', 'saved transposed lanes', 'saved gathered lanes', 'saved stores',
 'saved sums in memory', 'saved factored scatters', 'saved dependent steps', 'saved waiting sums',
 'saved spilled sums', 'saved rolled steps', 'saved short loops', 'saved rows started', 'saved allocations',
 'saved tasks', 'saved bytes beyond L1', 'saved bytes beyond L2', 'saved bytes in L3',
 'saved bytes in memory', 'saved rows in L3', 'saved rows in memory', 'saved faults', 'saved returns',
 'saved code')
ACTIONS = ('all:width=32', 'all:width=64', 'all:width=128', 'all:width=256', 'all:width=512', 'all:width=whole',
 'all:height=4', 'all:height=8', 'all:height=16', 'all:height=32', 'all:height=64', 'all:height=256',
 'all:height=whole', 'all:vectors=1', 'all:vectors=2', 'all:vectors=4', 'all:rows=1', 'all:rows=2',
 'all:rows=4', 'all:others=unrolled', 'all:others=inside', 'all:others=outside', 'all:reduce=block',
 'all:reduce=row', 'all:unroll=1', 'all:unroll=2', 'all:tail=guard', 'all:tail=shift', 'all:storage=stack',
 'all:storage=hoisted', 'all:storage=folded', 'all:partition=off', 'all:partition=on', 'all:even=on',
 'all:axis=1', 'all:layout=rows', 'all:block=2x4', 'all:block=2x6', 'all:block=3x4', 'all:block=4x2',
 'all:block=4x4', 'all:block=4x6', 'all:fuse=tile', 'all:fuse=slide', 'all:inline=0', 'all:inline=4',
 'all:inline=12', 'all:inline=40', 'all:overlap=10', 'all:overlap=35', 'all:overlap=100', 'all:strips',
 'all:thin-strips', 'all:bands', 'all:windows', 'all:columns', 'place=inline', 'place=root', 'place=tile',
 'place=row', 'place=slide', 'place=block', 'vectors=0', 'order=columns', 'parallel=off', 'reduce=tile',
 'reduce=step', 'steps', 'reverse=on', 'copy=clone', 'copy=stage', 'copy=scatter', 'rfactor=none',
 'rfactor=parallel', 'rfactor=vector', 'width=32', 'width=64', 'width=128', 'width=256', 'width=512',
 'width=whole', 'height=4', 'height=8', 'height=16', 'height=32', 'height=64', 'height=256', 'height=whole',
 'vectors=1', 'vectors=2', 'vectors=4', 'rows=1', 'rows=2', 'rows=4', 'others=unrolled', 'others=inside',
 'others=outside', 'reduce=block', 'reduce=row', 'unroll=1', 'unroll=2', 'tail=guard', 'tail=shift',
 'storage=stack', 'storage=hoisted', 'storage=folded', 'partition=off', 'partition=on', 'even=on', 'axis=1',
 'layout=rows', 'block=2x4', 'block=2x6', 'block=3x4', 'block=4x2', 'block=4x4', 'block=4x6', 'split*2',
 'split/2', 'deeper', 'shallower')
START = ('all:storage=hoisted', 'all:storage=hoisted')


def score(state, action, features=()):
    """Rate one choice. `action` is a name in ACTIONS, or its index there."""
    if len(state) != len(STATE) or len(features) not in (0, len(FEATURES)):
        raise ValueError(f"a state has {len(STATE)} numbers, and features {len(FEATURES)} or none")
    row = range(len(ACTIONS)).index(ACTIONS.index(action) if isinstance(action, str) else action)
    values = _scaled(state, _STATE_SCALING) if _STATE_SCALING else list(map(float, state))
    if len(features):
        own = len(features) - len(_BASIS)
        reduced = [_dot(map(float, features[own:]), column) for column in zip(*_BASIS)]
        values += _scaled([*features[:own], *reduced], _CHOICE_SCALING)
    for weights, biases in _LAYERS[:-1]:
        values = [math.tanh(_dot(each, values) + bias) for each, bias in zip(weights, biases)]
    weights, biases = _LAYERS[-1]
    return sum(_dot(weights[each], values) + biases[each] for each in ((row, -1) if len(features) else (row,)))


def _scaled(values, scaling):
    rows = zip(map(float, values), *scaling)
    standard = (((math.asinh(x * bend) if bend else x) - mean) * factor for x, bend, mean, factor in rows)
    return [_SOFT_LIMIT * math.asinh(each / _SOFT_LIMIT) for each in standard]


def _dot(one, other):
    """Multiply two vectors. Where one is shorter, as the inputs of a plain action are, the rest counts as 0."""
    return sum(map(operator.mul, one, other))


_SOFT_LIMIT = 3.0
_STATE_SCALING = [
    [0, 0, 0, 0, 0, 1.03793669, 5.11542225, 29.2241726, 0, 0, 198.029373, 1.42922223, 0, 0, 0, 0, 0, 172.714355,
     65.4984818, 37.6890411, 1016.02094, 0, 726.917236, 790735.875, 162.502899, 0, 0, 17.6335239, 359.413239,
     0, 0, 0, 0, 0],
    [1, 2.4388814, 1, 14.7826195, 2.11661434, 1.17538595, 1.23740077, 0.42677325, 2.6056931, 4.77526426, 1.8048737,
     1.20787001, 6.44893456, 5.25199127, 3.14908528, 0.859208107, 0.567862689, 2.41441321, 1.42597735,
     1.69059026, 2.49443531, 0.262741596, 3.11465549, 1.29850149, 2.13957691, 0.202011868, 0.362856656,
     0.0801038668, 1.79834926, 0, 0, 0, 0, 0],
    [1, 2.66001678, 1, 0.808257043, 1.54335773, 3.52281642, 0.853183866, 1.1888293, 1.96321285, 2.59722757,
     1.34808648, 3.11847043, 0.944433749, 0.821217239, 2.46730089, 2.89170051, 4.05711842, 0.855732143,
     0.663591743, 0.734315276, 0.328239024, 7.3664484, 0.492193937, 0.374114186, 0.946150601, 11.9514046,
     7.51011992, 2.46074748, 0.555000305, 1, 1, 1, 1, 1],
]
_CHOICE_SCALING = [
    [0, 0, 0, 0, 0, 1.44269502, 4.22337198, 28.4644547, 0, 0, 197.298157, 1.44269502, 0, 0, 0, 0, 0, 146.142899,
     39.4069824, 34.1581116, 383.789551, 0, 532.845337, 802097.375, 159.032227, 0, 0, 17.6335239, 352.493866,
     0, 0, 0, 0, 0, 434.018524, 4533.4585, 20300.125, 1634067.12, 2609.55859, 2569.06543, 46131.793,
     27.9578018, 1520.41187, 0, 0, 149.797943, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    [0.501858711, 1.30997932, 0.559827209, 14.5315142, 1.92526495, 1.33764696, 0.911472976, 0.354021579,
     2.49043036, 4.79334259, 1.51489115, 1.09031117, 6.27182198, 4.69907236, 3.1401751, 0.840717316,
     0.380496562, 2.14790297, 1.12200534, 1.15457523, 1.38981366, 0.263626307, 2.94461298, 1.24471092,
     2.16827178, 0.198561892, 0.366303116, 0.0786305293, 1.61166346, 0, 0, 0, 0, 0, -1.50522995, 0.560772896,
     0.89906472, 0.46261999, -0.175066948, 0.953439236, 2.06451893, 0.15328835, 0.0818277672, 0.235805348,
     5.58908415, 1.29023051, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0],
    [2.00001383, 0.853710592, 2.21134377, 0.656150281, 1.26309419, 1.64932144, 0.784263313, 1.05678892, 1.84473085,
     2.46815991, 0.55405426, 3.24243641, 0.77080971, 0.60077101, 2.39436841, 2.89734602, 2.78826904,
     0.48754403, 0.634717464, 0.666763365, 0.409052074, 7.37668896, 0.50831157, 0.384422988, 0.945992231,
     12.1199169, 7.39182663, 2.50289178, 0.581548333, 1, 1, 1, 1, 1, 0.316557646, 0.370210707, 0.284449488,
     0.395851254, 0.312879652, 0.285930723, 0.204190165, 1.29292333, 0.606279135, 2.28739405, 1.01547217,
     0.339347541, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
     1, 1, 1],
]
_BASIS = [
]
_LAYERS = [([
    [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 1.39757776, 0.633122385, 7.78229427, 0.314947277, 3.12008572, 0.510458291,
     0.401839972, 1.87355602, 0.427520812, 1.95415056, 1.00861132, 0.130709141, 3.27567267, 2.45295835,
     7.80547667, 0.376374125, 23.7904606, 1.54955065, 0.578358948, 8.64328098, 1.41321003, 1.34270442,
     1.72248888, 3.4308784, 0.435922027, 0.632543385, 1.64525962, 2.30740929, 1.5997659, 0.998207688,
     0.198790312, 1.59987605, 1.59205186, 2.81129289],
], [0]), ([
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0],
    [0.5],
], [-0.0280249417, -0.0292051323, -0.0317335092, -0.0396922678, -0.0308024343, -0.0267922059, -0.0266943295,
     -0.0297152847, -0.0301156361, -0.0319484472, -0.0265507009, -0.0389283113, -0.0298718121, -0.0335334428,
     -0.0156035554, -0.0333479829, -0.0271266066, -0.0255025961, -0.0324823409, -0.0303758793, -0.0390112437,
     -0.037184462, -0.0326717608, -0.0347383209, -0.0309647024, -0.0434881672, -0.0333843268, -0.035102766,
     -0.0325429477, -0.0263677388, -0.0375009626, -0.0316760726, -0.0299999993, -0.0324615389, -0.0293662678,
     -0.0355974734, -0.0350042395, -0.0237185471, -0.0387077592, -0.0248653442, -0.0280519892, -0.0306025129,
     -0.0302105341, -0.03396523, -0.0308301747, -0.0274654813, -0.0177815072, -0.0306517128, -0.0314288959,
     -0.031153623, -0.0298531819, -0.0310987178, -0.0286273286, -0.0167632122, -0.034396451, -0.0288196001,
     -0.0369710438, -0.0299808849, -0.0282306317, -0.0306087453, -0.0326386876, -0.0358800478, -0.0258544665,
     -0.0318026133, -0.0278662853, -0.0382928066, -0.0313602537, -0.0353446715, -0.0300507527, -0.0328809917,
     -0.0274560153, -0.0192963835, -0.0297655575, -0.034628842, -0.0334817022, -0.0273913015, -0.0259638578,
     -0.0287138876, -0.0306950081, -0.0366392322, -0.028764775, -0.032962501, -0.0303981882, -0.0295342579,
     -0.0316503011, -0.0271481611, -0.0371156372, -0.0340684876, -0.0325539596, -0.0313232616, -0.0299972016,
     -0.0295238961, -0.0333047211, -0.0355866849, -0.031295009, -0.0326965749, -0.0337648876, -0.0299999993,
     -0.0302442294, -0.0311021022, -0.0322994888, -0.032186985, -0.0324114673, -0.0322262757, -0.0310318042,
     -0.0307117589, -0.0306424256, -0.0299999993, -0.0420095138, -0.0299999975, -0.0346711949, -0.0268680733,
     -0.0222448818, -0.0379080847, -0.0328746624, -0.041270528, -0.02517437, -0.0299999993, -0.0299999993,
     -0.0299999993, -0.0299999993, 0]), ]
