"""The TVM demo, under the original artifact's name."""

from AE.live import Budgets, Live


class CalculateTvmDemo(Live):
    def __init__(self, kind: str = "cycle") -> None:
        super().__init__("tvm", kind)

    def execTvmDemo(self, cycles: Budgets | None = None, times: Budgets | None = None) -> None:
        self.measure(kind="time" if times else "cycle", budgets=times or cycles)

    printTable = Live.show
