from AE.report import leads


def test_the_first_method_leads_with_as_many_evaluations_or_with_its_most():
    runs = [("client", 1), ("client", 4), ("random", 1), ("random", 16)]
    found = [[2.0, 4.0, 1.0, 8.0], [8.0, 16.0, 4.0, 32.0]]
    assert leads.table(runs, found, "geomean", ["lua", "zlib"]).texts() == [
        ["1", "`client`", "4.000", "", "2.000", "8.000", "2.000"],
        ["1", "`random`", "2.000", "2.000 (2.000-2.000)", "1.000", "4.000", "1.000"],
        ["4", "`client`", "8.000", "", "4.000", "16.000", "4.000"],
        ["16", "`random`", "16.000", "0.500 (0.500-0.500)", "8.000", "32.000", "8.000"],
    ]
