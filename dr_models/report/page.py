"""A self-contained HTML page of text, tables and figures."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from dr_models.storage.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """Collects blocks in order. All text is escaped, so users' names can be passed as they are."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self.subtitle = subtitle
        self._blocks: list[dict[str, Any]] = []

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
        from matplotlib.text import Text  # slow to import, and some reports have no figure

        for label in figure.findobj(Text):
            if "\\mathdefault" not in label.get_text():  # matplotlib's own log-axis ticks
                label.set_parse_math(False)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130)
        self._blocks.append(
            {"kind": "figure", "text": caption, "png": base64.b64encode(image.getvalue()).decode()}
        )

    def write(self, path: Path) -> None:
        write_text(path, self.html())

    def html(self) -> str:
        templates = Environment(loader=PackageLoader("dr_models.report", "."), autoescape=True)
        page = templates.get_template("page.html")
        return page.render(title=self.title, subtitle=self.subtitle, blocks=self._blocks)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if pd.api.types.is_float(value) else str(value)
