"""What an algorithm is given: recorded experience, episodes to practise on, and its hyper-parameters."""
