"""The HTML report, in Chromium. Bazel gives the programs' paths, and skips this test if the host lacks one."""

import json
import os
import subprocess
import sys

import pytest
from command_line import MIXED, child_environment, succeed
from playwright.sync_api import expect, sync_playwright

AWKWARD = """</script><img src=x onerror="window.ran=1"> &amp; 'q' "q" \\N $data <!--"""
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    environment = os.environ | {"LD_PRELOAD": ""}  # Chromium hangs with a sanitizer's library.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=OFFLINE, env=environment)


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    """Whatever a test does, the page may raise no error and ask for no other file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(os.environ["DOT"]), prepend=os.pathsep)
    page = browser.new_page(viewport={"width": 1500, "height": 1000})
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert (problems, requests) == ([], [(tmp_path / "report.html").as_uri()])


def show(page, tmp_path, text):
    (tmp_path / "m.hlo").write_text(text)
    succeed("profile", "m.hlo", "--runs=20", "--html=report.html")
    page.goto((tmp_path / "report.html").as_uri())


def test_the_table_graph_and_timeline_lead_to_a_kernel_whose_names_stay_text(page, tmp_path):
    quoted = json.dumps(AWKWARD)
    show(page, tmp_path, MIXED.replace('"jit(f)/dot" source_file="model.py"', f"{quoted} source_file={quoted}"))
    rows, heading = page.locator("#kernel-table tbody tr"), page.locator("#details h3")
    page.get_by_role("columnheader", name="FLOPs").click()
    rows.first.click()
    expect(heading).to_have_text("product")
    assert {AWKWARD, f"{AWKWARD}:10"} <= set(page.locator("#details dd").all_text_contents())
    assert page.locator(".node.chosen title").text_content() == f"product\nproduct\n{AWKWARD}:10"
    assert page.locator("img").count() == 0 and page.evaluate("window.ran") is None

    above, below = (page.locator(".node", has_text=name).bounding_box() for name in ("product", "flipped"))
    assert above["y"] + above["height"] < below["y"]
    page.locator(".node.control").click()
    page.locator(".node", has_text="waves").click()
    expect(heading).to_have_text("waves")
    expect(page.locator("#graph-choice option:checked")).to_contain_text("body of loop")

    canvas = page.locator("#run-timeline canvas")
    middle = page.evaluate("""() => {
        const { events, steps, fastest_time } = report.programs[0];
        const [, , start, time] = events.find(([step]) => steps[step][0] === "flipped");
        return (start + time / 2) / fastest_time;
    }""")
    canvas.click(position={"x": middle * canvas.bounding_box()["width"], "y": 32})
    expect(heading).to_have_text("flipped")

    page.get_by_role("searchbox").fill("'q' \"q")
    expect(rows).to_have_count(1)


def test_a_large_program_shows_its_slowest_kernels(page, tmp_path):
    dot = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    chain = "\n".join(f"x{i + 1} = f32[32,32] dot(x{i}, x0), {dot}" for i in range(400))
    show(page, tmp_path, f"HloModule m ENTRY e {{ x0 = f32[32,32] parameter(0)\n{chain} }}")
    expect(page.locator("#kernel-table tbody tr")).to_have_count(15)
    expect(page.locator(".node")).to_have_count(150)
    expect(page.locator("#graph-notes")).to_contain_text("251 nodes")
    assert page.locator(".edge").count() >= 149
    page.get_by_role("button", name="Show more of the 401").click()
    expect(page.locator("#kernel-table tbody tr")).to_have_count(60)


def test_one_variable_reports_on_a_jax_program(page, tmp_path):
    script = tmp_path / """<b>&'".py"""
    script.write_text(f"""import jax, numpy as np
@jax.jit
def sorts(x):
    return jax.numpy.sort(x)
x = np.ones(1000, np.float32)
compiled = sorts.lower(x).compile()
for _ in range(3):
    compiled(x).block_until_ready()
jax.jit(jax.named_scope({AWKWARD!r})(jax.numpy.cos)).lower(1.0).compile()
""")
    environment = child_environment(JAX_PLATFORMS="ferrule", FERRULE_PROFILE="report.html")
    subprocess.run([sys.executable, script], env=environment, check=True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#title")).to_contain_text("jit_sorts")
    expect(page.locator("#tiles")).to_contain_text("of 3 runs")
    expect(page.locator("#kernel-table tr", has_text="sort").first).to_contain_text(f"{script.name}:4")
    page.locator("#program-table tr", has_text="jit_cos").click()
    expect(page.locator("#tiles")).to_contain_text("It never ran")
    expect(page.locator("#details")).to_contain_text(AWKWARD)
    assert "jit_sorts" in (tmp_path / "report.trace.json").read_text()
