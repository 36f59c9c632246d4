"""What tensorpath raises, besides TypeError for an argument of the wrong type."""


class Error(Exception):
    """A request that tensorpath refused, or could not carry out."""


class InputError(Error, ValueError):
    """A file, an option or a tensor that cannot be used. The command's exit status 2."""


class HardwareError(Error, RuntimeError):
    """A GPU, its memory or a library is missing. The command's exit status 3."""


class InputWarning(UserWarning):
    """Part of the input was lost or looked wrong, and the report is of the rest."""


# For tracebacks and pickles, which should have the public names.
for _kind in (Error, InputError, HardwareError, InputWarning):
    _kind.__module__ = "tensorpath"
