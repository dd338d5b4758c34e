"""Writes a policy as a C99 header that needs only the standard library. It also compiles as C++."""

import re
import textwrap
from collections.abc import Sequence

import numpy as np

from supersonic.learning.exports.formula import WIDTH, Formula, numbers


def written(formula: Formula, name: str) -> bytes:
    """Every name but `score` begins with the file's own, `name`."""
    client, layers = formula.client, formula.client.network.layers
    low = re.sub(r"^(?![a-z])", "policy_", re.sub(r"\W", "_", name.lower(), flags=re.ASCII))
    high, states, inputs = low.upper(), client.network.inputs, client.network.choice_inputs
    lists = {
        "state": formula.state_names,
        "features": formula.feature_names,
        "actions": client.actions,
        "start": formula.client.start,
    }
    own, widest = (
        len(formula.feature_names) - len(formula.basis),
        max(max(each.shape) for each, _ in layers[:-1] or layers),
    )
    tables, steps = [], []

    def table(title: str, array: np.ndarray) -> str:
        sizes = "".join(f"[{each}]" for each in array.shape)
        tables.append(f"static const double {low}_{title}{sizes} = {numbers(array, '{', '}')};")
        return f"{low}_{title}"

    def scale(title: str, scaling: np.ndarray, first: int) -> str:
        rows = table(title, scaling)
        scaled = f"{low}_scaled(x[{first} + i], {rows}[0][i], {rows}[1][i], {rows}[2][i])"
        return f"for (i = 0; i < {scaling.shape[1]}; i++) x[{first} + i] = {scaled};"

    steps.append(f"for (i = 0; i < {states}; i++) x[i] = state[i];")
    if states and formula.state_scaling is not None:
        steps.append(scale("state_scaling", formula.state_scaling, 0))
    if inputs:
        steps += ["if (features) {", f"    for (i = 0; i < {own}; i++) x[{states} + i] = features[i];"]
        if formula.basis.size:
            product = f"{low}_dot({table('basis', formula.basis.T)}[i], features + {own}, {len(formula.basis)})"
            steps.append(f"    for (i = 0; i < {inputs - own}; i++) x[{states + own} + i] = {product};")
        steps += ["    " + scale("choice_scaling", formula.choice_scaling, states), "}"]
    for at, (weight, bias) in enumerate(layers):
        # A row is the weights and then the bias, so that no array is empty.
        rows, count = table(f"layer{at}", np.hstack([weight, bias[:, None]])), weight.shape[1]
        output = f"{low}_dot({rows}[{{0}}], x, {count}) + {rows}[{{0}}][{count}]".format
        if at < len(layers) - 1:
            steps += [f"for (i = 0; i < {len(bias)}; i++) y[i] = tanh({output('i')});", "memcpy(x, y, sizeof x);"]
        else:
            shared = f"\n        + (features ? {output(len(bias) - 1)} : 0)" if inputs else ""
            steps.append(f"return {output('action')}{shared};")
    explanation = textwrap.indent(formula.explanation("NULL"), " * ", lambda line: True).replace(" * \n", " *\n")
    names = (f"static const char *const {low}_{title}[] = {_strings(each)};" for title, each in lists.items())
    newline, indented = "\n", "\n    "
    return f"""/*
{explanation}
 *
 * Link with -lm. To rename the function, define `score` as a macro while you include this file.
 */
#ifndef SUPERSONIC_{high}_H
#define SUPERSONIC_{high}_H

#include <math.h>
#include <string.h>

enum {{ {", ".join(f"{high}_{title.upper()}_COUNT = {len(each)}" for title, each in lists.items())} }};

/* The names of the inputs and the actions, in order. Each list ends with NULL. */
{newline.join(names)}

{newline.join(tables)}

/* Returns the number of an action, or -1 if the policy does not know it. */
static inline int {low}_action(const char *name) {{
    int i;
    (void){low}_state, (void){low}_features, (void){low}_start;
    for (i = 0; {low}_actions[i]; i++)
        if (!strcmp({low}_actions[i], name)) return i;
    return -1;
}}

static inline double {low}_scaled(double x, double bend, double mean, double factor) {{
    return {formula.soft_limit} * asinh(((bend > 0 ? asinh(x * bend) : x) - mean) * factor / {formula.soft_limit});
}}

static inline double {low}_dot(const double *one, const double *other, int count) {{
    double sum = 0;
    while (count--) sum += one[count] * other[count];
    return sum;
}}

/* An unknown action scores minus infinity. */
static inline double score(const double *state, int action, const double *features) {{
    double x[{widest + 1}] = {{0}}, y[{widest + 1}] = {{0}};
    int i;
    (void)features, (void)y;
    if (action < 0 || action >= {high}_ACTIONS_COUNT) return -HUGE_VAL;
    {indented.join(steps)}
}}

#endif
""".encode()


def _strings(texts: Sequence[str]) -> str:
    """Write a list of string literals. All but letters, digits and harmless marks are escaped, trigraphs among them."""
    escaped = (re.sub(rb"[^\w =:.,+@/-]", lambda found: b"\\%03o" % found[0][0], each.encode()) for each in texts)
    lines = [""]
    for item in (*(f'"{each.decode()}", ' for each in escaped), "NULL"):
        if lines[-1] and len(lines[-1] + item) > WIDTH:
            lines.append("")
        lines[-1] += item
    return "{" + "".join(f"\n    {each.rstrip()}" for each in lines) + "\n}"
