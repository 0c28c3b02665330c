import json


def test_the_demo_runs_the_whole_job(cli, tmp_path):
    reports = [
        line.strip() for line in cli("demo", cwd=tmp_path).stdout.splitlines() if line.endswith(".html")
    ]
    assert len(reports) == 6
    assert all((tmp_path / report).stat().st_size > 1000 for report in reports)
    metrics = json.loads((tmp_path / "demo" / "checkpoints" / "ae" / "metrics.json").read_text())
    assert metrics["test"]["mse"] < 0.95 * metrics["pca"]["test"]["mse"]
