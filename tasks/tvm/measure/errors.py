"""The errors that refuse a program."""


class Unusable(Exception):
    """A program cannot be tuned. The message is worded to follow the program's name."""


class CallFailed(Exception):
    """The function raised an exception or crashed."""


def gist(error: BaseException) -> str:
    """Shorten an error's message to one line."""
    lines = [each.strip() for each in str(error).splitlines() if each.strip()]
    return " ".join(lines[:3])[:400] or type(error).__name__
