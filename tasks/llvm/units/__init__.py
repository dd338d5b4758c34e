"""What the service needs of a program, and one translation unit as such a program."""
