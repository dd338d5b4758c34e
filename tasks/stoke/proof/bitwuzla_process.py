"""Runs Bitwuzla on one query, as a process of its own so that its time and memory can be limited.

bitwuzla_process.py QUERY MILLISECONDS NAME...     prints the verdict and, after `sat`, each name's value
"""

import sys

import bitwuzla


def main(query: str, milliseconds: str, *names: str) -> None:
    options = bitwuzla.Options()
    options.set(bitwuzla.Option.PRODUCE_MODELS, True)
    options.set(bitwuzla.Option.TIME_LIMIT_PER, int(milliseconds))
    parser = bitwuzla.Parser(bitwuzla.TermManager(), options)
    parser.parse(query, True)
    solver = parser.bitwuzla()
    verdict = solver.check_sat()
    values = [solver.get_value(parser.parse_term(each)).value(10) for each in names if verdict == bitwuzla.Result.SAT]
    print(verdict, *values)


if __name__ == "__main__":
    main(*sys.argv[1:])
