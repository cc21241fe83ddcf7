"""The header of `policy.safetensors`. Its tensors need no change."""

from collections.abc import Callable

from irslab.migrations.released import Values
from irslab.migrations.settings import migrate_settings, migrate_training_facts


def migrate_policy_header(header: Values, read_run_facts: Callable[[], Values | None]) -> Values:
    """Return the header in format 3.

    Format 1 has no record of its training. `read_run_facts` returns the training facts of the run
    that contains the file, if there is one.
    """
    if (version := header["format_version"]) == 3:
        return header
    record = dict(header.get("record", {}))
    if version == 1:
        record["facts"] = read_run_facts()
    elif record.get("facts"):
        record["facts"] = migrate_training_facts(record["facts"])
    uses_files = bool((record.get("facts") or {}).get("channels"))
    settings = migrate_settings(header["settings"], version, uses_files)
    return header | {"settings": settings, "record": record, "format_version": 3}
