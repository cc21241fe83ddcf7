"""What the command line shows as one line, without a traceback."""

from irslab.uris import contains_secret

SECRET_MESSAGE = (
    "a URI contains credentials, which irslab reads only from the environment; remove them from "
    "it, and set variables such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
)


class IrslabError(ValueError):
    """Something the user can put right. The message names the cause, and never a URI's secret."""

    def __init__(self, message: object = "") -> None:
        super().__init__(SECRET_MESSAGE if contains_secret(str(message)) else str(message))


def reject_secrets(value: object, source: str) -> None:
    """Raise if `value` contains a URI with credentials. The error names only `source`."""
    if contains_secret(value):
        raise IrslabError(f"{source}: {SECRET_MESSAGE}") from None


class TransientError(IrslabError, OSError):
    """A store is failing, or a folder is in use: the same work may succeed later."""


class Notice(UserWarning):
    """Something that the user asked for was overruled, and the work goes on."""
