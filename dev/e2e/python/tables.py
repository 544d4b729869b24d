"""Reads archives and `rtd enrich --out` folders as a notebook does, with DuckDB and pandas.

tables.py same EXPECTED FOUND   prints the rows of each table, and fails on any difference
tables.py tides FOLDER SCHEMAS  prints the rows of each TIDES table, and fails on any fault
"""

import json
import sys
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

SQL_TYPES = {
    "string": ["VARCHAR"],
    "integer": ["INTEGER", "BIGINT"],
    "number": ["DOUBLE"],
    "boolean": ["BOOLEAN"],
    "date": ["DATE"],
    "datetime": ["TIMESTAMP WITH TIME ZONE"],
}


def count(query: str) -> int:
    return int(duckdb.execute(f"SELECT count(*) FROM ({query})").fetchall()[0][0])


def tables(folder: Path) -> dict[str, str]:
    """A query for each table that has rows, and that an archive keeps by default."""
    found = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.stem in ["predictions", "vehicle_locations"]:
            continue
        query = f"FROM '{path}'"
        if path.is_dir():
            files = f"'{path}/*/*.parquet'"
            query = f"SELECT * EXCLUDE (date) FROM {files}"
            misplaced = f"FROM {files} WHERE date != timezone('UTC', timestamp)::DATE"
            assert count(misplaced) == 0, f"{path} has rows in the wrong day"
        frame = pd.read_parquet(path)
        assert len(frame) == count(query), f"pandas and DuckDB differ on {path}"
        assert str(frame["timestamp"].dtype) == "datetime64[ms, UTC]"
        if len(frame) > 0:
            found[path.stem] = query
    return found


def same(expected_folder: Path, found_folder: Path) -> dict[str, int]:
    expected, found = tables(expected_folder), tables(found_folder)
    assert expected.keys() == found.keys(), f"{list(expected)} and {list(found)}"
    for name in expected:
        missing = duckdb.execute(f"({expected[name]}) EXCEPT ALL ({found[name]})").df()
        extra = duckdb.execute(f"({found[name]}) EXCEPT ALL ({expected[name]})").df()
        assert missing.empty and extra.empty, (
            f"{name} lacks {len(missing)} rows and has {len(extra)} others:\n"
            f"{missing.head(3).to_string()}\n{extra.head(3).to_string()}"
        )
    return {name: count(query) for name, query in found.items()}


def check_column(path: Path, sql_type: str, field: dict[str, Any]) -> None:
    name, rules = field["name"], field.get("constraints", {})
    where = f"{path.name}: {name}"
    assert sql_type in SQL_TYPES[field["type"]], f"{where} is {sql_type}"
    values = pd.read_parquet(path, columns=[name])[name]
    known = values.dropna()
    assert not rules.get("required") or len(known) == len(values), f"{where} has nulls"
    assert not rules.get("unique") or known.is_unique, f"{where} has repeats"
    assert "enum" not in rules or known.isin(rules["enum"]).all(), f"{where}: {known.unique()}"
    assert "minimum" not in rules or (known >= rules["minimum"]).all(), f"{where} is too small"
    assert "maximum" not in rules or (known <= rules["maximum"]).all(), f"{where} is too large"


def tides(folder: Path, schemas: Path) -> dict[str, int]:
    rows = {}
    trips = f"'{folder}/trips_performed.parquet'"
    for name in ["stop_visits", "trips_performed", "vehicle_locations"]:
        path = folder / f"{name}.parquet"
        schema = json.loads((schemas / f"{name}.schema.json").read_text())
        types = {row[0]: row[1] for row in duckdb.execute(f"DESCRIBE '{path}'").fetchall()}
        for field in schema["fields"]:
            if field["name"] in types:
                check_column(path, types[field["name"]], field)
            else:
                assert not field.get("constraints", {}).get("required"), f"no {field['name']}"
        key = schema["primaryKey"]
        assert not pd.read_parquet(path).duplicated(key).any(), f"{name} repeats a {key}"
        on_trips = f"FROM '{path}' WHERE trip_id_performed IS NOT NULL"
        strays = f"FROM ({on_trips}) ANTI JOIN {trips} USING (service_date, trip_id_performed)"
        assert count(strays) == 0, f"{name} names trips that trips_performed lacks"
        rows[name] = count(on_trips)
    return rows


if __name__ == "__main__":
    action = {"same": same, "tides": tides}[sys.argv[1]]
    print(json.dumps(action(Path(sys.argv[2]), Path(sys.argv[3]))))
