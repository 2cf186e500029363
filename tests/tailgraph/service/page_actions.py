"""Actions and queries on a Playwright page that shows the service's web page."""

TIMEOUT_MILLISECONDS = 120_000  # only ends a test that hangs


def wait_until(page, expression):
    """Wait until the JavaScript `expression` is true. `wait_for_function` would use `eval`, which the CSP forbids."""
    page.evaluate(
        f"""async () => {{
            const timeout = AbortSignal.timeout({TIMEOUT_MILLISECONDS});
            while (!({expression})) {{
                timeout.throwIfAborted();
                await new Promise((resolve) => setTimeout(resolve, 25));
            }}
        }}"""
    )


def get_titles(page):
    return page.locator(".card .title").all_text_contents()


def get_card_ids(page):
    return page.locator(".card").evaluate_all("cards => cards.map(card => card.dataset.id)")


def wait_for_titles(page):
    wait_until(page, "document.querySelector('#cards[aria-busy=false]') && !document.querySelector('#drawing[inert]')")
    return get_titles(page)


def fetch_items(page, **request_body):
    return page.request.post(f"{page.url}recommend", data=request_body).json()["items"]


def fetch_expected_titles(page, **request_body):
    return [item["title"] for item in fetch_items(page, **request_body)]


def send_message(page, text):
    wait_for_titles(page)
    page.get_by_label("Your message").fill(text)
    page.keyboard.press("Enter")
    return wait_for_titles(page)


def select_first_match(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def get_scroll_top(page, selector):
    return page.locator(selector).evaluate("element => element.scrollTop")


def scroll_to_end(page, selector):
    """Scroll the element `selector` to its end, and return its `scrollTop`, which must then be positive."""
    scroll_top = page.locator(selector).evaluate("element => (element.scrollTop = 1e6, element.scrollTop)")
    assert scroll_top > 0
    return scroll_top


def read_page_state(page):
    """Return the displayed texts and field values, once no request is pending."""
    wait_for_titles(page)
    return page.evaluate(
        """() => {
            const read = (selector, key) => [...document.querySelectorAll(selector)].map((element) => element[key]);
            return {
                messages: read(".bubble", "textContent"),
                chips: read("#profile-chips span", "textContent"),
                rows: read("#cards > li", "textContent"),
                fields: read("main input, output", "value"),
                alerts: read("#notice, #error-message", "textContent"),
                explanation: read("#explanation-title, .hyperedge h3", "textContent"),
            };
        }"""
    )
