"""The Halide, superoptimisation and code-size demos, under the original artifact's names."""

from AE.live import Budgets, Live


class CalculateHalideDemo(Live):
    def __init__(self) -> None:
        super().__init__("halide")

    def ExecHalideMultipleDemo(self, times: int = 5, data_nums: int = 10) -> None:
        self.measure(data_nums, times)

    PrintTable = Live.show


class CalculateStokeDemo(Live):
    def __init__(self) -> None:
        super().__init__("stoke")

    def ExecStokeMultipleDemo(self, times: int = 10, data_nums: int = 10) -> None:
        self.measure(data_nums, times)

    def ExecStokeSingleDemo(self, data: str = "p20", times: int = 1) -> None:
        self.measure(data, times)

    PrintTable = Live.show


class CalculateCSRDemo(Live):
    def __init__(self, budgets: Budgets, kind: str) -> None:
        super().__init__("llvm", kind, budgets)

    def ExecCSRMultipleDemo(self, data_nums: int = 10) -> None:
        self.measure(data_nums)

    def ExecCSRSingleDemo(self, data: str) -> None:
        self.measure(data)

    PrintTable = Live.show
