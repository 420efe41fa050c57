"""Checks of the numbers that many functions and stored files share."""

from numbers import Integral

from fddb360_datasets.errors import Fddb360Error, argument


class NewerFormatError(Fddb360Error):
    """A later release wrote the file, so nothing here may read or change it."""


def check_format_version(version: object, newest: int, where: object) -> None:
    """Refuse a stored file whose format version this release does not read."""
    if type(version) is not int or version < 1:
        raise Fddb360Error(
            f"{where}: format_version must be a whole number from 1, not {version!r:.20}"
        )
    if version > newest:
        raise NewerFormatError(
            f"{where} has format version {version}, and this release reads up to {newest}",
            "Upgrade fddb360-datasets.",
        )


def checked_seed(seed: object, bits: int = 32) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**bits:
        raise Fddb360Error(
            f"{argument('seed')} takes a whole number from 0 to {2**bits - 1}, not {seed!r:.80}"
        )
    return int(seed)


def checked_workers(workers: object = None) -> int:
    """How many cores to use. None means all that this process may, within a container's limit."""
    if workers is None:
        from loky import cpu_count

        return cpu_count()
    if not isinstance(workers, Integral) or int(workers) < 1:
        raise Fddb360Error(
            f"{argument('workers')} takes a whole number of 1 or more, not {workers!r}"
        )
    return int(workers)
