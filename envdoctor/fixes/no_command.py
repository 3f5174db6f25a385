"""The refusal of a wish."""


class NoCommand(Exception):
    """No command can grant the wish in this environment. The message says what the user must do."""

    def __init__(self, advice: str, elsewhere: str | None = None) -> None:
        super().__init__(advice)
        self.elsewhere = elsewhere
        """A command that makes another environment, in which the wish is granted."""
