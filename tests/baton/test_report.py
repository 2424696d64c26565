"""The report, in a real browser."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

from baton.formats import read_json
from tests.support import IN_PROCESS, ROOT, VARIED, command, rows
from tests.synthetic import result, sample, write_run

HOSTILE = "</script></pre><img src=x onerror='document.title=1'>{{ 7*7 }} $x$ %{y} &lt;"
REWARD = "#rl [data-metric=reward]"
REPLAY = [
    {"tokens": ["Answer:", " a", " b"], "steps": [-1, 1, 0]},
    {"tokens": [" c", " d"], "steps": [0, 1], "slots": [" b"], "observation": "Add 3."},
]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, width=1200, theme="light"):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.get("about:blank")  # or the same address would count as a reload
        self.driver.get(path.as_uri())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.driver.execute_script(script, selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "e.textContent")]

    def choose(self, name, index):
        Select(self.find(f"#{name}")).select_by_index(index)

    def lines(self, figure):
        """What Plotly was given to draw: the named lines, and those behind them."""
        (data,) = self.each(f"{figure} > .plot", "e.data")
        named = {trace["name"]: trace for trace in data if "name" in trace}
        return named, [trace["y"] for trace in data if "name" not in trace]

    def hover(self, figure):
        plot = self.find(f"{figure} .nsewdrag")
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", plot)
        webdriver.ActionChains(self.driver).move_to_element(plot).perform()
        return self.until(lambda: "".join(self.texts(f"{figure} .hoverlayer")))

    def until(self, condition):
        return WebDriverWait(self.driver, 30, 0.05).until(lambda _: condition())


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    flags = ["headless", "disable-background-networking", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser):
    yield Page(browser)
    assert not browser.get_log("browser")  # no error, and no attempt to reach the network


def report(folder, *runs):
    command("rl.report", *runs, "--output", folder / "page.html").ok()
    return folder / "page.html"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three seeds with registers, of which one falls for a step, and an unfinished run without."""
    folder = tmp_path_factory.mktemp("study")
    for seed in range(3):
        metrics = {"reward": [0.25 * seed] * 9, "sources/sums/accuracy": [0.5] * 9}
        metrics["reward"][4] = -3 if seed == 0 else 0.25 * seed
        samples = [sample(REPLAY, x, f"Task {n}", step=n) for n in (1, 9) for x in (1.0, 0.0)]
        evaluations = [
            result(x - seed / 10, data=data, threshold=x, forward_passes=100 * x, command="math")
            for data, thresholds in (("gsm8k", (0.9, 0.5)), ("math500", (0.9,)))
            for x in thresholds
        ]
        settings, after = {"seed": seed, "carry.kind": "registers"}, result(0.5 + seed / 10)
        run = write_run(folder / f"a{seed}", metrics, settings, after, samples, evaluations)
        write_run(run / "warm_start", {"loss": [2.0] * 4001})
    run = write_run(folder / "b", {"reward": [1.0] * 9, "loss": [0.0] * 9})
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"step": 10, "rew')
    return report(folder, *sorted(folder.iterdir()))


def test_every_run_has_a_report_that_replays_its_rollouts(page, tmp_path):
    options = ["long-arithmetic", *IN_PROCESS, "--steps", 2, "--rewards", VARIED]
    command("rl.train", *options, "--eval.every", 1, "--output", tmp_path).ok()
    options = ["long-arithmetic", "--model", tmp_path / "model", "--eval.examples", 12]
    command("rl.eval", *options, "--decode.ignore_eos", "--diagnose", "--intervene", "swap").ok()
    page.open(tmp_path / "report.html")

    logged = [row["reward"] for row in rows(tmp_path / "metrics.jsonl")]
    assert page.lines(REWARD)[0][tmp_path.name]["y"] == pytest.approx(logged, rel=1e-5)
    assert page.texts("[data-metric='validation/accuracy'] .note")[0].startswith("Band: 95%")
    assert "--intervene swap" in page.texts("#benchmarks code")[0]
    assert len(page.texts(".attention")) == 2 and "running total" in page.texts(".probes th")

    page.choose("group", [name[:4] for name in page.texts("#group option")].index("Step"))
    chunks = [chunk for row in rows(tmp_path / "samples.jsonl") for chunk in row["replay"]]
    assert page.each(".token", "e.textContent.length > 0 && e.title") == [
        bool(token) and f"step {step + 1}"
        for chunk in chunks
        for token, step in zip(chunk["tokens"], chunk["steps"], strict=True)
    ]
    assert len(page.texts(".state")) == 4 * (len(chunks) - 4) > 0


def test_a_run_stored_by_the_first_release_is_shown(page, tmp_path):
    page.open(report(tmp_path, ROOT / "tests/data/stored/format-1/run"))
    assert page.lines(REWARD)[0]["run"]["y"] == [0.442411, 0.603902]
    assert "0.889" in page.texts("#summary td") and len(page.texts(".token")) == 16


def test_seeds_are_one_row_and_one_line_with_a_band(page, study):
    page.open(study)
    assert page.texts("#summary tbody th") == ["carry.kind=registers 3 seeds", "carry.kind=none"]
    assert {"60.0% ± 10.0", "Not finished"} <= {*page.texts("#summary td")}
    assert page.texts("#differing tbody th") == ["seed", "carry.kind"]
    assert "Training accuracy on sums" in page.texts("#rl > .charts figcaption")

    named, (low, high) = page.lines(REWARD)
    assert named["carry.kind=registers"]["y"][3:5] == [0.25, -0.75]
    assert (low[3:5], high[3:5]) == ([0, -3], [0.5, 0.5])
    assert "−3" in page.texts(f"{REWARD} .ytick")
    assert "-0.75 (-3 to 0.5)" in page.hover(REWARD)


def test_the_controls_change_the_charts_and_averaging_is_said(page, study):
    page.open(study)
    page.find("#legend label:last-child").click()
    assert list(page.lines(REWARD)[0]) == ["carry.kind=registers"]
    page.choose("seeds", 1)
    assert list(page.lines(REWARD)[0]) == ["a0", "a1", "a2"]
    assert page.texts(f"{REWARD} .note") == [""]

    page.choose("smoothing", 1)
    named, behind = page.lines(REWARD)
    assert named["a0"]["y"] == [0, 0, *[-0.6] * 5, 0, 0] and behind[0][4] == -3
    assert "Moving average of 5 steps" in page.texts(f"{REWARD} .note")[0]
    assert "A point is the mean of 3 steps" in page.texts("#sft [data-metric=loss] .note")[0]


def test_sft_has_its_own_axis_and_folded_charts_are_drawn_when_opened(page, study):
    page.open(study)
    assert list(page.lines("#sft [data-metric=loss]")[0]) == ["carry.kind=registers"]
    page.find("#rl summary").click()
    page.until(lambda: page.texts("#rl [data-metric=loss] svg"))
    assert list(page.lines("#rl [data-metric=loss]")[0]) == ["carry.kind=none"]


def test_evaluations_are_a_table_by_benchmark_and_a_chart_over_thresholds(page, study):
    page.open(study)
    assert page.texts("#benchmarks thead th") == ["Experiment", "Threshold", "gsm8k", "math500"]
    cells = ["0.5", "40.0% ± 10.0 50.0 ± 0.0 passes", "–"]
    assert page.texts("#benchmarks tr:last-child td") == cells
    assert page.texts("#evaluations figcaption") == ["gsm8k"]
    (line,) = page.lines("#evaluations figure")[0].values()
    assert line["x"] == [50, 90] and line["y"] == pytest.approx([0.4, 0.8])


def test_a_chart_is_saved_with_its_legend_and_cannot_be_uploaded(page, study, tmp_path):
    page.open(study)
    where = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    assert page.each(f"{REWARD} .modebar-btn", "e.dataset.title") == ["Reset axes", "Save as SVG"]
    page.hover(REWARD)
    page.find(f"{REWARD} [data-title='Save as SVG']").click()
    page.until((tmp_path / "reward.svg").exists)
    picture = (tmp_path / "reward.svg").read_text()
    assert all(words in picture for words in ("Reward", "carry.kind=none", "Mean of the seeds"))


def test_a_group_is_replayed_together_with_a_key(page, study):
    page.open(study)
    assert page.texts(".verdict") == ["right", "wrong"] and not page.texts("#samples .masked")
    key = " ".join(page.texts("#key > :not([hidden])"))
    assert all(word in key for word in ("template", "Observed", "Carried")) and "strip" not in key

    page.choose("sample", 2)
    assert page.texts(".verdict") == ["wrong"] and "advantage -0.5" in page.texts(".grade span")
    visible = "#samples :is(.given, .token, .observed):not(.masked)"
    page.find("#time").send_keys(webdriver.Keys.HOME)
    assert page.texts(visible) == ["Answer:"]
    page.find("#time").send_keys(webdriver.Keys.RIGHT)
    assert page.texts(visible) == ["Answer:", "b"] and page.texts(".token.fresh") == ["b"]
    page.find("#time").send_keys(webdriver.Keys.RIGHT)
    assert page.texts(visible) == ["Answer:", "a", "b", "ObservedAdd 3."]
    page.find("#play").click()
    page.until(lambda: page.texts("#clock") == ["All 4 steps"])
    assert page.texts("#play") == ["Play"] and not page.texts("#samples .masked")


def test_groups_with_one_prompt_are_told_apart_by_their_sources(page, tmp_path):
    replay = [{"tokens": ["4"], "steps": [0]}]
    samples = [sample(replay, step=1, source=source) for source in ("easy", "hard")]
    page.open(report(tmp_path, write_run(tmp_path / "run", {"reward": [1]}, samples=samples)))
    assert page.texts("#group option") == ["Step 1, hard: right", "Step 1, easy: right"]


def test_held_out_tasks_with_one_prompt_stay_apart(page, tmp_path):
    run = write_run(tmp_path / "run", {"reward": [1]}, {"eval.samples": 2}, result(0.5))
    samples = [sample([{"tokens": ["4"], "steps": [0]}], reward) for reward in (1, 1, 0, 1)]
    summary = read_json(run / "summary.json") | {"samples": samples}
    (run / "summary.json").write_text(json.dumps(summary))
    page.open(report(tmp_path, run))
    names = ["Held-out task 1: 2 of 2 right", "Held-out task 2: 1 of 2 right"]
    assert page.texts("#group option") == names


def test_after_back_the_controls_and_the_page_agree(page, study):
    page.open(study)
    page.find("#legend label").click()
    for name, index in (("run", 1), ("group", 1), ("sample", 2)):
        page.choose(name, index)
    page.driver.get("about:blank")
    page.driver.back()
    assert page.each("#rollouts select", "e.selectedIndex") == [1, 1, 2]
    assert page.texts("#prompt") == ["Task 1"] and page.texts(".verdict") == ["wrong"]
    assert list(page.lines(REWARD)[0]) == page.texts("#legend :checked + .label")


@pytest.mark.parametrize("width", [360, 760])
def test_a_narrow_window_cuts_nothing_off(page, study, width):
    page.open(study, width)
    edges = page.each("#summary td, #benchmarks td, figure, article", "e.getBoundingClientRect()")
    assert max(edge["right"] for edge in edges) <= width
    assert page.each("html", "e.scrollWidth <= e.clientWidth") == [True]


def test_the_theme_follows_the_system_until_one_is_chosen(page, study):
    def is_dark():
        (behind,) = page.each("body", "getComputedStyle(e).backgroundColor")
        (chart,) = page.each(f"{REWARD} > .plot", "e.layout.paper_bgcolor")
        return {int(colour[4:].split(",")[0]) < 128 for colour in (behind, chart)}

    page.open(study, theme="dark")
    assert is_dark() == {True}
    page.choose("theme", 1)
    assert is_dark() == {False}


def test_text_stays_text(page, tmp_path):
    name = "<b>a&lt; %{y} <a href='x'>"
    chunk = {"tokens": [HOSTILE], "steps": [0], "slots": [HOSTILE], "observation": HOSTILE}
    samples = [sample([chunk], prompt=HOSTILE, step=1, rewards={HOSTILE: float("nan")})]
    metrics = {"reward": [0.5] * 3, f"sources/{HOSTILE}/reward": [0.5] * 3}
    evaluations = [result(0.5, data=HOSTILE, command=HOSTILE, threshold=x) for x in (0.5, 0.9)]
    settings = {"model": HOSTILE}
    run = write_run(tmp_path / name, metrics, settings, result(0.5), samples, evaluations)
    page.open(report(tmp_path, run))
    for place in ("#prompt", ".token", ".slot", ".observed pre", ".completion", "header dd"):
        assert page.texts(place)[0] == HOSTILE
    assert {HOSTILE, f"Reward on {HOSTILE}"} <= {*page.texts("figcaption")}
    assert page.texts("h1") == [name] and name in page.hover(REWARD)
    assert not page.texts("img, main a")


def test_only_runs_are_read_and_only_reports_are_replaced(tmp_path):
    command("rl.report", tmp_path).refused("not a run")
    run = write_run(tmp_path / "run", {})
    for _ in range(2):
        command("rl.report", run).ok()
    (tmp_path / "mine.html").write_text("mine")
    command("rl.report", run, "--output", tmp_path / "mine.html").refused("not a report")
    assert (tmp_path / "mine.html").read_text() == "mine"
    (run / "metrics.jsonl").write_text('{"step": 1}\n\n')  # as an editor may leave it
    command("rl.report", run).ok()
    (run / "metrics.jsonl").write_text('{"step": 1}\n{"st\n')
    command("rl.report", run).refused("line 2 of", "metrics.jsonl")
