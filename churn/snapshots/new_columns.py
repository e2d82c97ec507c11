"""Adds an import's new columns to a published snapshot, whose own rows and values stay."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from churn.extracts.id_index import IdIndex, hash_ids
from churn.extracts.repeats import usable_rows
from churn.settings.contract import CHURNED, FAULT, SOURCE_ROW, Contract
from churn.snapshots.files import read_groups, read_schema, without_unused_values, write_snapshot
from churn.text import match_key

# The columns that came from imports. A later import may correct them.
IMPORTED = b"imported_columns"


def add_new_columns(published: Path, imported: Path, contract: Contract) -> list[str]:
    """Copy the columns that the published snapshot lacks, by id. Return their names."""
    schema, (id, *offered) = read_schema(published), read_schema(imported).names
    added_before = json.loads((schema.metadata or {}).get(IMPORTED, "[]"))
    own = {match_key(name) for name in schema.names if name not in added_before}

    def is_new(name: str) -> bool:
        aliases = contract.columns[name].aliases if name in contract.columns else ()
        return own.isdisjoint(map(match_key, (name, *aliases)))

    not_data = (SOURCE_ROW, FAULT, CHURNED, contract.label)
    if not (names := [name for name in offered if name not in not_data and is_new(name)]):
        return []
    rows = pq.read_table(imported, columns=[id, *names, FAULT]).unify_dictionaries()
    rows = usable_rows(rows, contract).combine_chunks()
    index = IdIndex(hash_ids(rows[id]))
    metadata = {IMPORTED: json.dumps(sorted({*added_before, *names}))}

    def widened(group: pa.Table) -> pa.Table:
        found = index.find_ids(group[0])
        values = rows.select(names).take(pa.array(found, mask=np.less(found, 0)))
        group = group.drop_columns([name for name in names if name in group.column_names])
        for name, cells in zip(names, without_unused_values(values).columns, strict=True):
            group = group.append_column(name, cells)
        return group.replace_schema_metadata(metadata)

    write_snapshot(published, map(widened, read_groups(published)), schema.names[0])
    return names
