"""The commands that check a machine, a run or a client, carry a run on, and look after what is stored."""
