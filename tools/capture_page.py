"""Save the README's picture: the page of `tailgraph serve RUN` after one message, with a card's explanation.

Usage: python -m tools.capture_page RUN [--card N] [--tail VALUE] [--output FILE]. It needs `chromium` on the PATH.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

MESSAGE = "something like the matrix but funnier"
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


def capture_page(page_url: str, card_number: int, tail: str | None, output_path: Path) -> None:
    """Send `MESSAGE` at the slider value `tail`, select the card `card_number` and save a screenshot."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 900}, reduced_motion="reduce")
        page.goto(page_url)
        if tail is not None:
            page.get_by_label("Tail dial").fill(tail)
        page.wait_for_selector("#cards[aria-busy=false]")
        page.get_by_label("Your message").fill(MESSAGE)
        page.keyboard.press("Enter")
        page.wait_for_selector(".bubble.assistant")
        page.locator(".card .title").nth(card_number - 1).click()
        page.wait_for_selector("#drawing:not([inert])")
        page.screenshot(path=output_path)
        print("\n".join(page.locator(".card .title").all_text_contents()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run's directory or id, or `latest`")
    parser.add_argument("--card", type=int, choices=range(1, 11), default=1, help="the card to explain")
    parser.add_argument("--tail", help="the slider's value, a multiple of 0.05; by default the run's")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent.parent / "docs" / "page.png")
    arguments = parser.parse_args()
    command = [Path(sys.executable).with_name("tailgraph"), "serve", arguments.run, "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            ready_line = service.stdout.readline()
            page_url = json.loads(ready_line or "{}").get("url") or sys.exit(f"Cannot serve {arguments.run}.")
            capture_page(page_url, arguments.card, arguments.tail, arguments.output)
        finally:
            service.terminate()


if __name__ == "__main__":
    main()
