"""STAR tables as DataFrames, through starfile, for users to filter and write back."""

from typing import Any

from relion_mc.errors import InputError
from relion_mc.formats.relion.star import read_tables
from relion_mc.formats.source import PathName


def read_dataframes(path: PathName) -> dict[str, Any]:
    """The blocks of a file by name: a DataFrame for a loop, a dict for a list.

    starfile takes a cut row for missing values, and changes names that look like numbers or hold an
    apostrophe. So RELION's grammar checks the file first, and starfile's names are held to its own.
    """
    import starfile

    tables = read_tables(path)
    names = [(block, label) for block, table in tables.items() for label in table.columns if "Name" in label]
    advice = "save it as plain UTF-8, with one label a line and no apostrophe in any name"
    try:
        blocks = starfile.read(path, always_dict=True, parse_as_string=[label for _, label in names])
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: starfile cannot read it ({error}); {advice}") from error
    if any(list(blocks.get(name, ())) != list(table.columns) for name, table in tables.items()):
        raise InputError(f"{path}: starfile does not find all its labels; {advice}")
    for block, label in names:
        found = blocks[block][label]
        if ([found] if isinstance(found, str) else list(found)) != tables[block][label]:
            raise InputError(f"{path}: starfile would change the names in {label}; {advice}")
    return blocks
