"""The table and the archive. Both are whole after each check, in case the run is killed."""

from __future__ import annotations

import platform
import time
import zipfile
from collections import Counter
from pathlib import Path

from .card import Card
from .layout import BUILT_FROM
from .rows import Row, Status

SIMULATED = "**SIMULATED: NO GPU WAS USED. NONE OF THESE FIGURES IS A GPU'S.**"
HEADINGS = ("Check", "Result", "What", "Found")
NOT_RUN = Row(Status.UNDECIDED, "the check", "not run, as the run ended first")
MAX_CELL_LENGTH = 240
# So that one runaway log leaves the archive small enough to fetch.
MAX_FILE_BYTES = 4 << 20


class Results:
    def __init__(self, folder: Path, check_names: list[str]) -> None:
        self._table_file, self._archive_file = folder / "table.md", folder / "recordings.zip"
        self._rows = {name: [NOT_RUN] for name in check_names}
        self._card: Card | None = None
        self._machine = "No GPU was found. --simulate needs none."
        self._started = time.monotonic()
        self._archive_file.unlink(missing_ok=True)
        self._save()

    def name_card(self, card: Card, driver_version: str) -> None:
        self._card = card
        self._machine = f"{card.name} (sm_{card.capability}), driver {driver_version}, CUDA {card.cuda_version}."
        print(*self._warning(), self._machine, sep="\n", flush=True)
        self._save()

    def add(self, check_name: str, rows: list[Row]) -> None:
        self._rows[check_name] = rows
        self._save()

    def archive(self, folder: Path) -> None:
        with zipfile.ZipFile(self._archive_file, "a", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(filter(Path.is_file, folder.rglob("*"))):
                with file.open("rb") as contents:
                    archive.writestr(str(file.relative_to(folder.parent)), contents.read(MAX_FILE_BYTES))

    def exit_code(self) -> int:
        """As `vramtrace check` has them."""
        counts = self._counts()
        if counts[Status.FAILED]:
            return 1
        return 3 if counts[Status.UNDECIDED] or not counts[Status.PASSED] + counts[Status.MEASURED] else 0

    def table(self) -> str:
        """The card and the totals come last too, where the end of a long output still has them."""
        software = (
            f"vramtrace built from {BUILT_FROM.read_text().strip()}, on Linux {platform.release()} "
            f"with {' '.join(platform.libc_ver())} and Python {platform.python_version()}."
        )
        counts = self._counts()
        totals = ", ".join(f"{counts[status]} {status.value.lower()}" for status in Status)
        failed = [name for name, rows in self._rows.items() if any(row.status is Status.FAILED for row in rows)]
        ending = f"{totals}, in {time.monotonic() - self._started:.0f} s. {self._machine}"
        ending += f"\nFailed: {', '.join(failed)}." if failed else ""
        return "\n\n".join([*self._warning(), f"{self._machine}\n{software}", self._grid(), ending, *self._warning()])

    def _warning(self) -> list[str]:
        return [SIMULATED] if self._card and self._card.is_simulated else []

    def _counts(self) -> Counter[Status]:
        return Counter(row.status for rows in self._rows.values() for row in rows)

    def _grid(self) -> str:
        lines = [HEADINGS, ("---",) * len(HEADINGS)]
        for name, rows in self._rows.items():
            for row in rows:
                found = f"{row.found} (expected {row.expected})" if row.expected else row.found
                lines.append((name, row.status.value, _cell(row.subject), _cell(found)))
        widths = [max(len(line[column]) for line in lines) for column in range(3)] + [0]
        return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)

    def _save(self) -> None:
        draft = self._table_file.with_suffix(".new")
        draft.write_text(f"{self.table()}\n", encoding="utf-8")
        draft.replace(self._table_file)


def _cell(text: object) -> str:
    line = " ".join(str(text).split()).replace("|", "\\|")
    return line if len(line) <= MAX_CELL_LENGTH else f"{line[:MAX_CELL_LENGTH]}..."
