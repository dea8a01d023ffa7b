from pathlib import Path

from tests.references import GENERATORS, page

for name in GENERATORS:
    (Path(__file__).parents[2] / "docs" / name).write_text(page(name))
