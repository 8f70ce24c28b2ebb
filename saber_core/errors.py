"""The one error type for mistakes that a user can mend."""


class SaberError(ValueError):
    """Bad input. The message names the input and says what to change."""
