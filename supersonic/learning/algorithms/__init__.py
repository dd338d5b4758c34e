"""Algorithms, one to a file. Each is imported only when it is used."""

ALGORITHMS = {
    name: f"{__name__}.{name.lower()}:{name}"
    for name in (
        "MCTS", "PPO", "APPO", "A2C", "DQN", "QLearning", "MARWIL", "PG",
        "SimpleQ", "A3C", "ARS", "ES", "BC", "SAC", "IMPALA", "Regression", "Pricing",
    )
}  # fmt: skip
