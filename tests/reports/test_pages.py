from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from churn.model.examples import Examples
from churn.model.metrics import measure
from churn.reports.model import Verdict, write_model_report
from churn.reports.page import write_run_report
from churn.validation.checks import Check

HOSTILE = '"><img src=x.png><script>hit=1</script>$\\frac{ {{7*7}} 顧客'
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def model_report(path, text="plan", churned=None, **options):
    random = np.random.default_rng(0)
    probability = random.random(400)
    outcomes = random.random(400) < probability
    churned = outcomes if churned is None else churned
    features = {text: pa.array([text, "basic"] * 200).dictionary_encode(), "fee": probability}
    write_model_report(
        path,
        title=text,
        verdict=Verdict(False, text),
        facts={text: text},
        notes=[text],
        examples=Examples(pa.table(features), outcomes, np.arange(400, dtype=np.uint64)),
        captions={"fee": "Monthly fee"},
        churned=churned,
        predictions={"challenger": probability},
        metrics={"challenger": measure(churned, probability)},
        importance={text: 1.0, "fee": 3.0},
        history={"loss": [0.6, 0.5], "val_loss": [], "accuracy": [0.7, 0.8]},
        **options,
    )
    return path


def run_report(path, text="tenure", **changes):
    outcomes = ("passed", "warning", "accepted", "failed")
    content = {
        "facts": {text: text},
        "notes": [text],
        "checks": [Check(text, text, outcome, text, text, f"fix {text}") for outcome in outcomes],
        "drift": {"fee": 0.01, text: 0.4},
        "histogram": [30, 15, 0, 1],
    }
    write_run_report(path, title=text, outcome=text, **content | changes)
    return path


def test_reports_show_hostile_text_as_text_and_request_nothing(tmp_path, chromium):
    rates = {"predicted_rate": 0.03, "actual_rate": 0.04, "brier_score": 0.03}
    past = [{"as_of_date": date(2026, 1, 1), "auc": None, "top_decile_lift": 3.0, **rates}]
    pages = [
        model_report(tmp_path / "model.html", HOSTILE, performance=past),
        run_report(tmp_path / "run.html", HOSTILE),
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        # Without the page's own policy, so that escaping alone has to hold.
        page = browser.new_page(bypass_csp=True, viewport={"width": 420, "height": 800})
        requested = []
        page.on("request", lambda request: requested.append(request.url))

        page.goto(pages[0].as_uri())
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 10
        assert page.locator(".cards h3").all_inner_texts() == ["Monthly fee", HOSTILE]
        assert HOSTILE in page.locator(".cards th").all_inner_texts()
        assert page.evaluate("document.scripts.length") == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 420

        page.goto(pages[1].as_uri())
        titles = [f"{outcome}: {HOSTILE}" for outcome in ("Failed", "Accepted", "Warning")]
        assert page.locator(".check h3").all_inner_texts() == titles
        assert f"fix {HOSTILE}" in page.locator(".check.failed").inner_text()
        assert page.locator(".bars th").all_inner_texts() == [HOSTILE, "fee"]
        heights = [bar.bounding_box()["height"] for bar in page.locator(".histogram div").all()]
        assert heights[1:3] == pytest.approx([heights[0] / 2, 0], abs=1)
        assert page.evaluate("document.scripts.length + document.images.length") == 0
        browser.close()
    assert [url for url in requested if not url.startswith("data:")] == [p.as_uri() for p in pages]


def test_a_report_is_private_even_where_it_replaces_a_public_file(tmp_path):
    (tmp_path / "run.html").touch(mode=0o644)
    assert run_report(tmp_path / "run.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("histogram", [[], [0, 0]])
def test_a_run_that_stopped_early_still_gets_a_report(tmp_path, histogram):
    page = run_report(tmp_path / "new/run.html", checks=[], drift={}, histogram=histogram)
    assert "<h1>tenure</h1>" in page.read_text()
    assert "<h2>" not in page.read_text()


def test_a_judged_fold_without_leavers_still_gets_a_report(tmp_path):
    page = model_report(tmp_path / "model.html", churned=np.zeros(400, bool)).read_text()
    assert "need both leavers and stayers" in page
    assert "<td>n/a</td>" in page
