"""Checks that NAME.sqlite and NAME/*.parquet hold what NAME.jsonl holds: read_back.py NAME"""

import json
import sqlite3
import sys
from collections import defaultdict
from pathlib import Path

import duckdb  # type: ignore[import-not-found]

Row = dict[str, object]


def same(where: str, found: list[Row], wanted: list[Row]) -> None:
    """Compares as text, so that 1 differs from 1.0 and the order of columns counts."""
    assert len(found) == len(wanted), f"{where}: {len(found)} rows of {len(wanted)}"
    for got, row in zip(found, wanted):
        assert repr(got) == repr(row), f"{where}: {got} is not {row}"


def main(name: str) -> None:
    tables: dict[str, list[Row]] = defaultdict(list)
    for line in Path(f"{name}.jsonl").read_text().splitlines():
        row = json.loads(line)
        tables[row.pop("kind")].append(row)

    database = sqlite3.connect(f"{name}.sqlite")
    database.row_factory = sqlite3.Row
    assert database.execute("PRAGMA user_version").fetchone()[0] == 1
    for kind, rows in tables.items():
        parquet = duckdb.read_parquet(f"{name}/{kind}.parquet")
        found = [dict(zip(parquet.columns, values)) for values in parquet.fetchall()]
        same(f"{kind}.parquet", found, rows)

        found = [dict(stored) for stored in database.execute(f"SELECT * FROM {kind}")]
        lists = [column for column, value in rows[0].items() if isinstance(value, list)]
        for stored in found:
            stored.update({column: json.loads(str(stored[column])) for column in lists})
        same(f"table {kind}", found, rows)
    print(sum(map(len, tables.values())), "rows")


if __name__ == "__main__":
    main(sys.argv[1])
