"""A matrix product in TVMScript."""

from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def product(
    a: T.Buffer((256, 256), "float32"), b: T.Buffer((256, 256), "float32"), c: T.Buffer((256, 256), "float32")
) -> None:
    for i, j, k in T.grid(256, 256, 256):
        with T.sblock("c"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                c[vi, vj] = 0
            c[vi, vj] = c[vi, vj] + a[vi, vk] * b[vk, vj]
