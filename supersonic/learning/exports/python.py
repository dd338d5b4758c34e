"""Writes a policy as a Python module that imports only `math` and `operator`."""

import pprint

from supersonic.learning.exports.formula import WIDTH, Formula, numbers

_CODE = '''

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


'''


def written(formula: Formula, name: str) -> bytes:
    client = formula.client
    lists = {"STATE": formula.state_names, "FEATURES": formula.feature_names, "ACTIONS": client.actions}
    names = [
        f"{key} = {pprint.pformat(each, width=WIDTH, compact=True)}"
        for key, each in (lists | {"START": formula.client.start}).items()
    ]
    layers = "".join(
        f"({numbers(weight, '[', ']')}, {numbers(bias, '[', ']')}), " for weight, bias in client.network.layers
    )
    tables = [
        f"_SOFT_LIMIT = {formula.soft_limit}",
        f"_STATE_SCALING = {None if formula.state_scaling is None else numbers(formula.state_scaling, '[', ']')}",
        f"_CHOICE_SCALING = {numbers(formula.choice_scaling, '[', ']')}",
        f"_BASIS = {numbers(formula.basis, '[', ']')}",
        f"_LAYERS = [{layers}]",
    ]
    head = f'"""{formula.explanation("an empty list")}\n"""\n\nimport math\nimport operator\n\n'
    return (head + "\n".join(names) + "\n" + _CODE + "\n".join(tables) + "\n").encode()
