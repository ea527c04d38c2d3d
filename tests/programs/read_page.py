"""read_page.py FILE: uses an HTML report in Chromium with no network, or renders a Markdown one. It prints what it saw."""

import json
import shutil
import sys
from pathlib import Path

from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

FIGURES = "all => all.map(dd => [dd.dataset.field, Number(dd.firstChild.value)])"
path, seen = Path(sys.argv[1]).resolve(), {"requests": [], "errors": []}
if path.suffix == ".md":
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(path.read_text())
    (path := path.with_suffix(".html")).write_text(f'<meta charset="utf-8">{rendered}')

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_context(offline=True, viewport={"width": 1280, "height": 900}).new_page()
    page.on("request", lambda request: seen["requests"].append(request.url))
    page.on("pageerror", lambda error: seen["errors"].append(str(error)))
    page.goto(path.as_uri())
    seen["text"] = page.inner_text("body")
    seen["has_run_markup"] = page.evaluate("'ran' in window || document.querySelector('img, em, a:not([href^=\"#\"])') !== null")
    if page.locator(".timeline").count():
        seen["figures"] = dict(reversed(page.eval_on_selector_all("dd", FIGURES)))
        seen["findings"] = page.locator(".finding .text").all_text_contents()

        timeline = page.locator(".timeline").first
        timeline.hover(position={"x": 900, "y": 100})
        seen["tip"], whole = page.inner_text("#tip"), timeline.get_attribute("data-span")
        timeline.drag_to(timeline, source_position={"x": 500, "y": 100}, target_position={"x": 700, "y": 100})
        seen["has_zoomed"] = timeline.get_attribute("data-span") != whole

        page.locator(".search").first.fill(sys.argv[2])
        seen["matches"] = page.locator(".matches").first.inner_text()
        page.locator(".finding a").first.click()
        seen["line"] = page.inner_text(":target")

        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.emulate_media(color_scheme="dark")
        seen["has_dark_theme"] = page.evaluate(background) != light
print(json.dumps(seen))
