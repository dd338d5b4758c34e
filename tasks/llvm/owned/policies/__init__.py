"""The policy of each processor's client, as `supersonic export` writes it. `make llvm-owned-clients` makes both."""
