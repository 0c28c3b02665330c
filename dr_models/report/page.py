"""A self-contained HTML page of text, tables and figures."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from dr_models.storage.disk import writing
from dr_models.storage.files import as_tsv, atomic_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURE_NAME = re.compile(rb'<figure id="([a-z0-9-]+)">')


class Report:
    """Collects blocks in order. All text is escaped, so users' names can be passed as they are."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self.subtitle = subtitle
        self._blocks: list[dict[str, Any]] = []
        self._figures: dict[str, bytes] = {}

    def section(self, heading: str) -> None:
        self._blocks.append({"kind": "section", "text": heading})

    def text(self, text: str) -> None:
        self._blocks.append({"kind": "text", "text": text})

    def warning(self, text: str) -> None:
        self._blocks.append({"kind": "warning", "text": text})

    def table(self, table: pd.DataFrame, caption: str = "", searchable: bool = False) -> None:
        """Show the columns, not the index."""
        self._blocks.append(
            {
                "kind": "table",
                "text": caption,
                "columns": list(table.columns),
                "numeric": [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes],
                "rows": [[_cell(value) for value in row] for row in table.itertuples(index=False)],
                "searchable": searchable,
            }
        )

    def figure(self, figure: "Figure", caption: str) -> None:
        """It is also saved beside the report, as SVG and as a table."""
        from dr_models.report.export import as_svg, plotted_values  # matplotlib is slow to import

        headings = [block["text"] for block in self._blocks if block["kind"] == "section"]
        words = re.findall(r"[a-z0-9]+", (headings or [caption])[-1].lower())[:5]
        name, svg = "-".join([f"{len(self._figures) // 2 + 1:02}", *words])[:60], as_svg(figure)
        table = as_tsv(plotted_values(figure))
        self._figures |= {f"{name}.svg": svg, f"{name}.tsv": table}
        picture = base64.b64encode(svg).decode()
        self._blocks.append({"kind": "figure", "text": caption, "name": name, "svg": picture})

    def files(self, path: Path) -> dict[str, bytes]:
        """The page and its figures, by their paths from the folder of a report at `path`."""
        figures = {f"{path.stem}-figures/{name}": content for name, content in self._figures.items()}
        return figures | {path.name: self.html().encode()}

    @staticmethod
    def earlier_figures(path: Path) -> list[str]:
        """The files of the figures in the report that is at `path` now, by their paths from its folder."""
        names = _FIGURE_NAME.findall(path.read_bytes()) if path.is_file() else []
        return [f"{path.stem}-figures/{name.decode()}.{kind}" for name in names for kind in ("svg", "tsv")]

    def write(self, path: Path, others: Mapping[str, bytes | None] | None = None) -> None:
        """With any `others` of its folder, all or none; None removes one. An earlier report's figures go."""
        files = dict.fromkeys(self.earlier_figures(path)) | dict(others or {}) | self.files(path)
        with writing(path), atomic_files(path.parent, list(files)) as draft:
            for name, content in files.items():
                if content is not None:
                    (draft / name).parent.mkdir(exist_ok=True)
                    (draft / name).write_bytes(content)

    def html(self) -> str:
        templates = Environment(loader=PackageLoader("dr_models.report", "."), autoescape=True)
        page = templates.get_template("page.html")
        return page.render(title=self.title, subtitle=self.subtitle, blocks=self._blocks)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if pd.api.types.is_float(value) else str(value)
