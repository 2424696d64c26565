"""Converts each file once into an Arrow file, which `datasets` maps into memory."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, BinaryIO

from baton.data import cache, text
from baton.data.rows import BATCH, Shard
from baton.errors import UserError
from baton.terminal import progress

FORMATS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".arrow")
MEGABYTE = 10**6


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_files(name: str, paths: Sequence[Path]) -> list[Shard]:
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        if format_of(path) not in FORMATS:
            raise UserError(f"{path} has an unknown extension. Use one of {', '.join(FORMATS)}.")
    readers = cache.stamps([Path(__file__), Path(text.__file__)])
    sizes = [path.stat().st_size for path in paths]
    shards, done = [], 0
    with progress(f"Reading {name}", sum(sizes) // MEGABYTE + 1, stays=False) as show:

        def reached(position: int) -> None:
            show((done + position) // MEGABYTE + 1, "MB")

        for path, size, stamp in zip(paths, sizes, cache.stamps(paths), strict=True):
            shards.append(_open(path, f"{stamp} {format_of(path)} {readers}", reached))
            done += size
    return shards


def _open(path: Path, stamp: str, reached: Callable[[int], None]) -> Shard:
    import datasets
    import pyarrow as pa

    kind = format_of(path)
    arrow = path if kind == ".arrow" else cache.entry(".arrow", stamp)
    try:
        if not arrow.exists():
            _convert(path, arrow, reached)
        table = datasets.Dataset.from_file(str(arrow))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except (OSError, EOFError, ValueError, RecursionError, zlib.error, pa.ArrowException) as error:
        raise UserError(f"{path} cannot be read: {error}") from error
    return Shard(str(path), table, stamp, from_text=kind not in (".parquet", ".arrow"))


def _convert(path: Path, arrow: Path, reached: Callable[[int], None]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as raw, cache.writing(arrow) as file:
        if format_of(path) == ".parquet":
            parquet = pq.ParquetFile(raw, pre_buffer=False)
            schema, batches = parquet.schema_arrow, parquet.iter_batches(BATCH)
        else:
            types = {"line": pa.int64(), "json": pa.large_string(), "delimiter": pa.string()}
            schema = pa.schema(types)
            batches = (pa.record_batch(columns, schema) for columns in _text_batches(path, raw))
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                reached(raw.tell())


def _text_batches(path: Path, raw: BinaryIO) -> Iterator[list[Any]]:
    kind = format_of(path)
    unpacked: Any = gzip.open(raw) if path.suffix.lower() == ".gz" else raw  # noqa: SIM115
    with io.TextIOWrapper(unpacked, encoding="utf-8-sig", newline="") as file:
        if kind in (".csv", ".tsv"):
            records = text.csv_records(path, file, "\t" if kind == ".tsv" else ",")
        else:
            records = text.json_records(path, file)
        for batch in batched(records, BATCH):
            yield list(zip(*batch, strict=True))
