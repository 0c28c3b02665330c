import base64
import re
from xml.etree import ElementTree

import pandas as pd

from dr_models.report.figures import panels
from dr_models.report.page import Report


def test_every_figure_is_saved_with_its_values_and_text_stays_text(tmp_path):
    figure, (curves, bars, cells) = panels(3)
    curves.plot([1, 2], [3, 4], label="=<b>$a$")
    curves.axhline(9)
    curves.scatter([5], [6])
    curves.legend()
    bars.barh(["one", "two"], [7, 8])
    cells.imshow([[1, 2], [3, 4]])
    report = Report("Title")
    report.section("What ../was found")
    report.figure(figure, "A caption")
    report.write(tmp_path / "report.html")

    svg = (tmp_path / "report-figures" / "01-what-was-found.svg").read_bytes()
    assert "=<b>$a$" in ElementTree.fromstring(svg).itertext()
    assert base64.b64decode(re.search(r"base64,([^\"]+)", (tmp_path / "report.html").read_text())[1]) == svg
    table = pd.read_csv(tmp_path / "report-figures" / "01-what-was-found.tsv", sep="\t")
    assert table.query("panel == 1")[["series", "x", "y"]].to_numpy().tolist() == [
        ["'=<b>$a$", 1, 3],
        ["'=<b>$a$", 2, 4],
        ["series 2", 5, 6],
    ]
    assert table.query("panel == 2")[["y_name", "x"]].to_numpy().tolist() == [["one", 7], ["two", 8]]
    assert table.query("panel == 3")["value"].tolist() == [1, 2, 3, 4]

    (tmp_path / "report-figures" / "01-edited.svg").write_text("edited")
    Report("No figures").write(tmp_path / "report.html")
    assert [path.name for path in (tmp_path / "report-figures").iterdir()] == ["01-edited.svg"]
