"""Other tuners, as methods. The task measures their candidates exactly as it does a client's."""
