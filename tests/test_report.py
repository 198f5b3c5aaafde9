"""The report: what it lists, what it must not show, and whether its methods paragraph is true."""

import hashlib
import re
import subprocess
import sys
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from lastlook.families.registry import FAMILIES
from lastlook.protocol.experiment import SplitSpec
from lastlook.protocol.formatting import show_estimate
from lastlook.protocol.plan import show_test_rows
from lastlook.report.html import as_html
from lastlook.report.methods import methods
from lastlook.report.svg import Axis, Chart
from lastlook.schemas.report import Report
from testbed.server import QUICK, as_file, make_table, wait_for

MARKUP = "<script>alert(1)</script>\"'><img src=//example.invalid/x>"


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.attributes, self.parts = set(), set(), []
        self.feed(content.decode())
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.parts.append(data)


def report_of(api, experiment):
    path = f"/experiments/{experiment['id']}/report"
    return Report.model_validate(api.read(f"{path}.json")), Page(api.get(f"{path}.html").content)


def with_fields(model, **fields):
    return model.model_copy(update=fields)


@pytest.fixture(scope="module")
def story(server):
    """An experiment in which everything happens, with its report before and after the unlock."""
    api = server.api
    table = make_table().rename({"a": f"a{MARKUP}"}).with_columns(pl.col("y").replace("yes", MARKUP))
    earlier = api.experiment(table, name="First try")
    experiment = api.experiment(table, name=f"Story {MARKUP}")
    path = f"/experiments/{experiment['id']}"
    grid = {"settings": {"hidden": [4], "max_epochs": 8}, "grid": {"dropout": [0, 0.3]}, "seeds": 2}
    search = api.submit(f"{path}/searches", name=f"Search {MARKUP}", **grid)
    api.submit(f"/searches/{search['id']}/nested", outer_folds=2)
    api.submit(f"{path}/budgets", model="mlp", fits=321, reason=f"Wider {MARKUP}")
    failed = api.train(experiment, **QUICK, optimizer="sgd", learning_rate=1e6, weight_decay=100)
    archived = api.train(experiment, model="boosting", max_epochs=5)
    api.patch(f"/runs/{archived['id']}", json={"archived": True, "name": MARKUP, "note": MARKUP})
    chosen = api.finished(search["run_ids"][1])
    wait_for(lambda: api.read(f"/searches/{search['id']}")["nested"]["status"] == "finished")
    api.get(f"/runs/{archived['id']}/bundle")
    api.get(f"/runs/{chosen['id']}/model.onnx")
    before = report_of(api, experiment)
    api.unlock(experiment, chosen, seeds="all", threshold=0.4)
    api.get(f"{path}/final/bundle")
    late = api.train(experiment)
    return SimpleNamespace(**locals(), after=report_of(api, experiment))


def test_before_the_unlock_it_says_so_and_has_no_hash_of_the_file(story):
    report, page = story.before
    assert report.final is None and "locked" in report.headline and report.headline in page.text
    assert "have not been opened" in report.methods
    whole = hashlib.sha256(as_file(story.table)[1]).hexdigest()
    assert whole not in report.model_dump_json() and whole not in page.text
    after, later_page = story.after
    assert after.source.file_sha256 == whole and whole in later_page.text
    assert after.source.development_sha256 == report.source.development_sha256


def test_exports_before_the_unlock_are_allowed_and_listed(story):
    for report, page in (story.before, story.after):
        listed = [(export.run_id, export.format) for export in report.exports_before_unlock]
        assert listed == [(story.archived["id"], "bundle"), (story.chosen["id"], "onnx")]
        assert f"{story.chosen['name']} ONNX" in page.text and "exported twice" in report.methods


def test_everything_tried_is_listed(story):
    report, page = story.after
    others = [story.failed["id"], story.archived["id"], story.late["id"]]
    expected = [story.experiment["baseline_id"], *story.search["run_ids"], *others]
    assert [run.run_id for run in report.runs] == expected
    failed, archived, late = map(report.run, others)
    assert failed.error in page.text and archived.archived and late.after_test
    assert "tried 5 configurations" in report.methods and "1 configuration after" in report.methods
    nested = report.searches[0].nested
    for words in ("archived", "after the test", "To 321: Wider", "dropout 0.3", "First try", nested.message):
        assert words in page.text
    assert [(other.id, other.earlier, other.same_set) for other in report.related] == [
        (story.earlier["id"], True, 300)
    ]
    assert report.devices == ["cpu"] and story.chosen["versions"]["torch"] in page.text


def test_the_result_and_the_chosen_curves_are_those_of_the_api(api, story):
    report, page = story.after
    assert report.final.model_dump(mode="json") == api.read(f"{story.path}/final")
    estimate = show_estimate(report.final.results[0].metrics["log_loss"])
    assert estimate in report.headline and estimate in report.methods and report.methods in page.text
    assert report.experiment.test.message in report.headline
    drawn = report.curves[0].model_dump()
    assert drawn["fits"] == api.read(f"/runs/{story.chosen['id']}/curves")
    assert all(title in page.text for title in ("ROC", "Calibration", "Confusion matrix", "kept epoch"))


def test_a_test_set_that_is_not_fresh_says_so_in_the_headline(api, story):
    locked, page = report_of(api, story.earlier)
    assert "not fresh" in locked.headline and "60 were opened before" in locked.headline
    assert [(other.earlier, other.opened) for other in locked.related] == [(False, True)]
    api.unlock(story.earlier, api.finished(story.earlier["baseline_id"]))
    report, page = report_of(api, story.earlier)
    assert report.headline.startswith("Not a fresh test") and report.headline in page.text
    assert "was not fresh" in report.methods and "compared with" not in report.methods


def test_names_stay_text_and_nothing_is_fetched(api, story):
    for _, page in (story.before, story.after):
        assert page.text.count(MARKUP) >= 8
        assert not page.tags & {"script", "img", "link", "a", "iframe"}
        assert not page.attributes & {"src", "href"} and not re.search(r"url\(|@import", page.text)
    disposition = api.get(f"{story.path}/report.html").headers["content-disposition"]
    assert re.fullmatch(r"attachment; filename\*=UTF-8''Story-[\w-]+-report\.html", disposition)


def test_a_cross_validated_regression_in_time_with_a_refit(api):
    table = make_table(task="regression").with_columns(day=np.arange(300.0) ** 1.5)
    experiment = api.experiment(table, split={"method": "time", "column": "day"}, folds=2)
    final = api.unlock(experiment, api.train(experiment, model="boosting", max_epochs=9))
    rounds = final["plan"]["chosen"]["refit_epochs"]
    report, page = report_of(api, experiment)
    for words in (
        "240 development and 60 test rows, in order of “day”",
        "2-fold forward-chaining cross-validation",
        "histogram gradient boosting (most rounds 9,",
        f"refitted on all 240 training and validation rows for {rounds} round",
        "ridge regression (alpha 1)",
        "consecutive blocks were treated as",
    ):
        assert words in report.methods
    assert not re.search("stratified|class|positive|exported", report.methods)
    assert "Residuals" in page.text and "Confusion" not in page.text


@pytest.mark.parametrize(
    ("fields", "said", "unsaid"),
    [
        ({}, "at random (seed 42), stratified by class", "cross-validation"),
        ({}, "as fitted on the 180 training rows, with predictions averaged over 2 seeds", "refitted"),
        ({"folds": 5, "repeats": 3}, "average of its 15 cross-validation models", "forward"),
        (
            {"split": SplitSpec(method="group", column="ward")},
            "each value of “ward” kept in one set",
            "latest",
        ),
        ({"split": SplitSpec(method="ordered")}, "in file order", "seed 42"),
        ({"split": SplitSpec(method="column", column="set")}, "marked in the column “set”", "at random"),
        ({"split": SplitSpec(method="scaffold")}, "scaffold kept in one set", "repeated rows"),
        ({"kinds": {"m": "smiles"}}, "40 RDKit descriptors", "one-hot"),
        ({"kinds": {"m": "smiles"}, "molecules": "morgan"}, "Morgan fingerprints", "imputation"),
        ({"rows": {"train": 170, "validation": 60, "test": 60, "unused": 10}}, "290 of the 300 rows", "180"),
    ],
)
def test_the_methods_follow_the_design(story, fields, said, unsaid):
    report = story.after[0]
    paragraph = methods(with_fields(report, experiment=with_fields(report.experiment, **fields)))
    assert said in paragraph and unsaid not in paragraph


def test_the_methods_give_every_declared_setting_of_the_chosen_model(story):
    fields = FAMILIES["mlp"].settings.model_fields
    for name in fields.keys() - {"model"}:
        assert fields[name].title.lower() in story.after[0].methods.lower()


def test_a_frozen_plan_without_its_result_claims_none(story):
    report = story.after[0]
    waiting = with_fields(report, final=with_fields(report.final, results=[], differences={}))
    assert "not available yet" in methods(waiting) and "The test log loss" not in methods(waiting)
    page = Page(as_html(waiting))
    assert "Frozen at" in page.text and "Result on" not in page.text


@pytest.mark.parametrize(
    "values", [[], [0], [5, 5], [0.1, 0.3], [-2e299, 9e299], [1e-320, 2e-320], [1e9, 1e9 + 7], [np.inf, 1]]
)
def test_any_values_get_distinct_ticks_and_stay_on_the_chart(values):
    axis = Axis("y", values)
    assert 2 <= len({axis.label(tick) for tick in axis.ticks}) == len(axis.ticks) <= 8
    chart = Chart(axis, axis, 300, 300)
    chart.line(zip(values, values, strict=True), "first")
    drawn = re.findall(r"[\w.-]+,[\w.-]+", " ".join(re.findall(' d="M(.*?)"', chart.markup())))
    assert all(0 <= float(number) <= 300 for point in drawn for number in point.split(","))


def test_the_views_import_without_the_store():
    code = "import sys, lastlook.schemas.report; sys.exit('sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("method", "units"), [("ordered", "in 9 consecutive blocks"), ("scaffold", "from 9 scaffolds")]
)
def test_the_methods_name_the_independent_units(story, method, units):
    report = story.after[0]
    rows = show_test_rows(SplitSpec(method=method), 60, 9)
    paragraph = methods(with_fields(report, final=with_fields(report.final, test_rows=rows, units=9)))
    assert f"The 60 test rows {units} were treated as 9 independent units." in paragraph
