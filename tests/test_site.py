"""The rendered book, served from this machine and read in headless Chromium."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urldefrag

import numpy as np
import pytest
import skimage.data
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import ubsn
from ubsn.data import samples
from website.build import HTML
from website.chapters import CHAPTERS, PAGES, text_of

pytestmark = pytest.mark.site
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def site():
    handler = partial(SimpleHTTPRequestHandler, directory=HTML)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("google-chrome") or shutil.which("chromium")
    assert program, "these tests need chromium or google-chrome on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def requests():
    return []


@pytest.fixture
def page(browser, site, requests):
    """A phone. Fails the test on any script error, missing file, upload or outside request."""
    context = browser.new_context(base_url=site, viewport={"width": 360, "height": 800})
    context.set_default_timeout(120_000)
    faults = []

    def guard(route):
        requests.append(route.request.url)
        if route.request.url.startswith(site) and route.request.method == "GET":
            return route.continue_()
        faults.append(route.request.url)
        route.abort()

    context.route(re.compile("^http"), guard)
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("response", lambda response: response.ok or faults.append(response.url))
    yield page
    context.close()
    assert not faults


def each(page, selector, script):
    return page.eval_on_selector_all(selector, f"all => all.map(e => {script})")


@pytest.mark.parametrize("name", PAGES)
def test_page(name, page, site, requests):
    page.goto(f"{name}.html", wait_until="networkidle")
    if page.locator(".math").count():
        page.wait_for_function("() => !document.querySelector('.math:not(:has(mjx-container))')")
        assert not page.locator("mjx-merror, mjx-mtext[style*=red]").count()
    assert page.locator("div.math").count() == text_of(name).count("$$") // 2
    assert all(each(page, "article img", "e.naturalWidth > 0 && e.alt.length > 15"))
    assert all(each(page, "article figure", "!!e.querySelector('figcaption')"))
    assert all(each(page, ".ubsn-figures img", "e.parentNode.href == e.src"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not [address for address in requests if re.search(r"\.(onnx|wasm|mjs)$", address)]
    links = {urldefrag(link) for link in each(page, "a[href]", "e.href") if link.startswith(site)}
    for address, anchor in links:
        content = (HTML / unquote(address.removeprefix(site))).read_bytes()
        assert not anchor or f'id="{unquote(anchor)}"'.encode() in content, (address, anchor)
    if name in CHAPTERS:
        (notebook,) = {address for address, _ in links if address.endswith(".ipynb")}
        assert "pip install" in "".join(page.request.get(notebook).json()["cells"][0]["source"])


def test_search(page):
    page.goto("search.html?q=Winograd")
    expect(page.locator("#search-results")).to_contain_text("Efficiency")


def drag_changes(page, selector):
    widget = page.locator(selector)
    before = widget.screenshot()
    box = widget.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.42, box["y"] + box["height"] * 0.55, steps=3)
    page.mouse.up()
    page.evaluate("document.activeElement.blur()")
    return widget.screenshot() != before


def test_the_examples_need_no_runtime_and_the_divider_agrees_with_its_control(page, requests):
    page.goto("index.html")
    page.click("[data-example=cat]")
    assert drag_changes(page, ".stage")
    assert 35 < int(page.input_value(".stage input")) < 48
    assert not [address for address in requests if "ort" in address.split("/")[-1][:3]]
    page.goto("api.html")
    page.go_back()
    divider = page.locator(".stage").evaluate("e => e.style.getPropertyValue('--divider')")
    assert divider == page.input_value(".stage input") + "%"


def photograph():
    """Two tiles wide, with sides that are no multiple of anything."""
    return samples.photograph("chelsea", 0.006)[0][200:331, :803]


IMAGES = {
    "colour": photograph,
    "grey": lambda: (samples.micrograph()[0][:101, :150] // 12).clip(0, 255).astype(np.uint8),
    "clean": lambda: skimage.data.coffee()[:200, :304],
    "tiny": lambda: photograph()[:3, :5],
}


@pytest.mark.parametrize("kind", IMAGES)
def test_the_saved_result_is_the_package_s(kind, page, tmp_path):
    noisy = IMAGES[kind]()
    Image.fromarray(noisy).save(tmp_path / "mine.png")
    page.goto("index.html")
    page.set_input_files("#ubsn-denoise [type=file]", tmp_path / "mine.png")
    expect(page.locator("#ubsn-denoise output")).to_contain_text(re.compile("Done|not denoised"))
    with page.expect_download() as download:
        page.click("text=Save the result")
    assert download.value.suggested_filename == "mine-denoised.png"
    saved = np.asarray(Image.open(download.value.path()).convert("RGB")).astype(int)
    with ubsn.direct():  # The browser has float32 only.
        assert np.abs(saved - np.atleast_3d(ubsn.denoise(noisy))).max() <= 2


def test_files_that_the_page_cannot_take_are_refused_with_the_reason(page, tmp_path):
    (tmp_path / "unreadable.png").write_text("no image")
    Image.new("1", (5000, 4000)).save(tmp_path / "too large.png")
    Image.new("I;16", (8, 8)).save(tmp_path / "16 bits.png")
    page.goto("index.html")
    for file in tmp_path.iterdir():
        page.set_input_files("#ubsn-denoise [type=file]", file)
        reason = re.compile(f"{file.name} was not denoised: .*{file.stem}")
        expect(page.locator("#ubsn-denoise output")).to_contain_text(reason)
        expect(page.locator("#ubsn-denoise progress")).to_be_hidden()


def test_a_pixel_moves_its_neighbours_and_only_the_leaky_network_s_own_output(page):
    page.goto("architecture.html", wait_until="networkidle")
    said = page.locator("#ubsn-pixel output")
    page.locator("#ubsn-pixel canvas").first.click()
    expect(said).to_contain_text("own output moved by exactly 0. 8 of its 8 neighbours moved")
    page.check("#ubsn-pixel [value=leaky]")
    expect(said).not_to_contain_text("exactly 0")
    assert float(re.search(r"moved by (\S+) levels", said.inner_text())[1]) > 1


def test_the_receptive_field_follows_the_pixel_and_never_covers_it(page):
    page.goto("architecture.html", wait_until="networkidle")
    assert drag_changes(page, "#ubsn-explorer canvas")
    said = page.locator("#ubsn-explorer output").inner_text()
    row, column = map(int, re.findall(r"\d+", said)[:2])
    opacity = "(c, [x, y]) => c.getContext('2d').getImageData(8 * x + 4, 8 * y + 4, 1, 1).data[3]"
    canvas = page.locator("#ubsn-explorer canvas")
    assert canvas.evaluate(opacity, [column, row]) == 0
    assert canvas.evaluate(opacity, [column + 2, row]) > 0
