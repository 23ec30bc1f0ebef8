"""The queries to run, read from a folder of `.sql` files."""

from collections.abc import Sequence
from pathlib import Path

TPCH_QUERIES = Path(__file__).parent / "queries"
LOOKUP = "select n_name from nation where n_nationkey = {}"


def load(scale: float, only: Sequence[str] = (), folder: Path = TPCH_QUERIES) -> dict[str, str]:
    """Maps each file's stem to its SQL. `only` takes stems, or numbers: 6 is `q06` or `q6`."""
    files = {path.stem: path for path in sorted(folder.glob("*.sql"))}
    if not files:
        raise FileNotFoundError(f"no .sql files in {folder}")

    def find(name: str) -> str:
        for stem in (name, f"q{name:0>2}", f"q{name}"):
            if stem in files:
                return stem
        raise FileNotFoundError(f"no query {name} in {folder}")

    # The threshold of TPC-H's Q11 shrinks as the data grows.
    fraction = f"{0.0001 / scale:.12f}"
    return {
        stem: files[stem].read_text("utf-8-sig").replace("{fraction}", fraction).rstrip("; \n")
        for stem in [find(name) for name in only] or files
    }
