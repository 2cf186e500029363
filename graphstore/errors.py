"""Exceptions that are shown to the user without a traceback."""


class InputError(Exception):
    """An invalid file, option or configuration. The message names the cause and how to fix it."""


class StoreUnavailableError(InputError):
    """The store is unreachable or temporarily unusable. A retry may succeed."""


class DiskFullError(InputError):
    """A write exceeded the disk's free space, a quota or a file size limit. A retry fails until there is space."""
