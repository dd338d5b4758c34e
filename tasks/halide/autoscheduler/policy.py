"""A learned heuristic. Written by supersonic export.

score(state, action, features) rates one choice. The state is the task's features of the present candidate,
unscaled. The features are the choice's own, unscaled. For an action that has none, give an empty list.

Leaving things as they are scores 0. Take a choice only if it scores above 0, and of rivals take the best.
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
 'saved code', 'saved estimate')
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
START = ()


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
    [0, 0, 0, 0, 0, 1.02107751, 4.85274506, 28.8393116, 0, 0, 205.441422, 1.42838609, 0, 0, 0, 0, 0, 179.031494,
     61.0784836, 34.1976509, 778.741272, 0, 537.773193, 790671.375, 159.409958, 0, 0, 11.5057802, 397.931183,
     0, 0, 0, 0, 0],
    [1, 2.41837621, 1, 14.6871262, 2.08430386, 1.19349635, 1.24438453, 0.39055267, 2.60997963, 4.77176476,
     1.81425798, 1.25006294, 6.43428707, 5.23126841, 3.17888594, 0.901216626, 0.567205012, 2.41755891,
     1.42999935, 1.47540367, 2.23089099, 0.275824845, 2.64317918, 1.31491256, 2.05853987, 0.203972772,
     0.363732934, 0.0662879795, 1.80623817, 0, 0, 0, 0, 0],
    [1, 2.51296067, 1, 0.770171285, 1.50455487, 3.21935606, 0.838970065, 1.22863352, 1.9657166, 2.5591619,
     1.3468467, 2.81119728, 0.881449163, 0.765801549, 2.42315149, 2.56862521, 3.99756002, 0.858280659,
     0.663356781, 0.732520938, 0.341022819, 6.92113686, 0.513075471, 0.365857154, 0.998314738, 11.9636822,
     7.6738019, 2.71832967, 0.548209012, 1, 1, 1, 1, 1],
]
_CHOICE_SCALING = [
    [0, 0, 0, 0, 0, 1.44269502, 4.21916294, 28.4644547, 0, 0, 189.449356, 1.44269502, 0, 0, 0, 0, 0, 146.399445,
     33.7362595, 29.972126, 10.5401897, 0, 517.437195, 802097.375, 156.786743, 0, 0, 17.6335239, 290.609772,
     0, 0, 0, 0, 0, 679.512695, 3141.65894, 24162.4941, 927965.562, 3150.73218, 1769.20544, 42191.2031,
     18.2318401, 2345.34399, 0, 0, 144.589279, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    [0.492239475, 1.27380967, 0.556465387, 14.4693985, 1.90595531, 1.33652925, 0.95235908, 0.321288735, 2.50170851,
     4.80165911, 1.53815162, 1.10748756, 6.23860502, 4.64747667, 3.1783061, 0.893621325, 0.365484715,
     2.15335965, 1.09990466, 1.02224219, 0.516007185, 0.277922213, 2.66136956, 1.26767015, 2.05184317,
     0.197067305, 0.368316859, 0.0805974454, 1.54257822, 0, 0, 0, 0, 0, -1.74404454, 0.446730435, 0.987367809,
     0.532084525, 0.134131998, 0.766217351, 2.13087749, 0.147831589, 0.160803512, 0.244411558, 5.54192019,
     0.916483283, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0],
    [2.00024104, 0.859641373, 2.21934462, 0.679223478, 1.23002446, 1.57164323, 0.757290721, 1.09070778, 1.85653257,
     2.52956009, 0.540963531, 2.93262863, 0.762831628, 0.620299578, 2.27917695, 2.52991438, 2.79490018,
     0.484425515, 0.642632842, 0.701495945, 1.0142138, 6.76070547, 0.509872794, 0.377566189, 0.976056278,
     11.933588, 7.54972029, 2.29770827, 0.617165565, 1, 1, 1, 1, 1, 0.297122985, 0.408454448, 0.289638638,
     0.382431, 0.3057428, 0.313685924, 0.210660577, 1.27654195, 0.610934258, 2.18281794, 1.07616198,
     0.348594487, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
     1, 1, 1, 1],
]
_BASIS = [
]
_LAYERS = [([
    [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 1.06470549, 1.31540573, 5.47795916, 0.741110325, 4.79443216, 2.10488439,
     1.26670885, 1.506235, 1.09224999, 2.98689485, 0.949586868, 0.382858664, 3.01373434, 0.984370053,
     4.25466871, 1.08107412, 3.01757479, 2.13878131, 0.859935164, 6.9210372, 1.06858957, 1.2319721,
     2.00543141, 2.4196763, 0.999815941, 0.976476789, 2.42398691, 1.00727439, 1.13934636, 1.24552822,
     0.700338066, 1.25226521, 0.481429189, 3.03915668, 0.879341662],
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
], [-0.0210558269, -0.0255895834, -0.0406044833, -0.0312486179, -0.0274641644, -0.0350609645, -0.0209146868,
     -0.0235931948, -0.0324385874, -0.0164366663, -0.0316648223, -0.0407509618, -0.0252090916, -0.0283850115,
     -0.0296803862, -0.034224771, -0.0204700716, -0.0406341627, -0.0351640321, -0.0285467599, -0.0418466926,
     -0.0416663252, -0.0337875001, -0.033961419, -0.0260193162, -0.0515265092, -0.0436343364, -0.0325360075,
     -0.0353999846, -0.0253916737, -0.0333274789, -0.0391751938, -0.0299999993, -0.0325362347, -0.029236773,
     -0.030078806, -0.0324866809, -0.0305415615, -0.0391454995, -0.0244854577, -0.00744576612, -0.0280635562,
     -0.0279160235, -0.035432566, -0.0352842025, -0.0180054884, -0.0290819295, -0.0332216807, -0.0398795791,
     -0.0330349505, -0.0292615648, -0.0334661193, -0.0322116725, -0.0146227041, -0.0344523825, -0.0496799126,
     -0.0536206849, -0.0325799324, -0.028367823, -0.0302821752, -0.0375545733, -0.0324093886, -0.0247211363,
     -0.0482302792, -0.0288083125, -0.0295838099, -0.0334117971, -0.0375113338, -0.0304690842, -0.0409039594,
     -0.02828178, -0.0245901421, -0.0282136574, -0.0369754843, -0.0958639905, -0.0279089678, -0.0219990797,
     -0.0309207439, -0.0289432667, -0.033897806, -0.024762176, -0.0290616956, -0.0279172696, -0.0159858633,
     -0.0286134817, -0.0359305069, -0.0393521748, -0.0377163664, -0.0290138517, -0.0315725654, -0.0277552288,
     -0.0247261506, -0.0331121497, -0.0281836744, -0.0326946862, -0.0316253304, -0.0343202204, -0.0299999993,
     -0.028048791, -0.0358034074, -0.0320793428, -0.024348041, -0.0388195626, -0.0321637206, -0.0256704558,
     -0.0303748548, -0.0326340795, -0.0299999993, -0.0399352238, -0.0300047509, -0.0353311449, -0.0266240239,
     -0.0285411552, -0.030939078, -0.0390618928, -0.0468645766, -0.0314353295, -0.0299999993, -0.0299999993,
     -0.0299999993, -0.0299999993, 0]), ]
