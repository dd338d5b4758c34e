"""A 3 by 3 box blur, with no schedule."""

import halide as hl


def pipeline() -> hl.Func:
    x, y = hl.Var("x"), hl.Var("y")
    image, across, blurred = hl.ImageParam(hl.Float(32), 2, "input"), hl.Func("across"), hl.Func("blurred")
    across[x, y] = image[x, y] + image[x + 1, y] + image[x + 2, y]
    blurred[x, y] = (across[x, y] + across[x, y + 1] + across[x, y + 2]) / 9
    image.set_estimates([(0, 1538), (0, 1026)])
    return blurred.set_estimates([(0, 1536), (0, 1024)])
