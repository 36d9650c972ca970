"""How a command reports a mistake of the user's."""


class UsageError(Exception):
    """A mistake on the command line, described in full by its message."""
