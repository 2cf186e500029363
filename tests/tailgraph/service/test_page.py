"""Tests of the web page and of the output of `show --html`, in headless Chromium."""

import json
import os
import re
import shutil
from functools import cache
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from tailgraph.cli import app
from tailgraph.notebook import Explorer
from tailgraph.service.binding import AccessPolicy
from tailgraph.service.run_manager import RunManager
from tests.tailgraph.service.page_actions import (
    TIMEOUT_MILLISECONDS,
    fetch_expected_titles,
    fetch_items,
    get_card_ids,
    get_scroll_top,
    get_titles,
    read_page_state,
    scroll_to_end,
    select_first_match,
    send_message,
    wait_for_titles,
    wait_until,
)
from tests.tailgraph.service.special_characters import SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_TITLE, TOKEN

OFFLINE_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Chromium renders parts of its own toolbar as web pages even when headless, which takes a third of its CPU time.
# The flag replaces Playwright's, so the second line repeats the entries that prevent background requests.
DISABLE_FEATURES_FLAG = (
    "--disable-features=InitialWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton,"
    "AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch,"
    "BackForwardCache,PaintHolding,RenderDocument,SpareRendererForSitePerProcess"
)
DESKTOP_OPTIONS = {"viewport": {"width": 1400, "height": 600}}
PHONE_OPTIONS = {
    "viewport": {"width": 360, "height": 740},
    "is_mobile": True,
    "has_touch": True,
    "color_scheme": "dark",
}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("`chromium` is not on the PATH")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*OFFLINE_FLAGS, DISABLE_FEATURES_FLAG, "--no-first-run", "--disable-sync"]
        )


@pytest.fixture(scope="module")
def get_context(browser):
    """Return a function that returns the shared desktop or phone context. Each tab has its own `sessionStorage`."""

    @cache
    def create_context(is_phone):
        options = PHONE_OPTIONS if is_phone else DESKTOP_OPTIONS
        context = browser.new_context(**options, reduced_motion="reduce", device_scale_factor=0.25)  # fewer pixels
        context.new_page()  # keeps the window open, as a new tab is cheaper than a new window
        return context

    return create_context


@pytest.fixture
def open_page(get_context):
    """Return a function that opens a URL. The test fails on a script error, CSP violation or external request."""
    errors, pages = [], []

    def open_monitored_page(page_url, is_phone=False):
        page = get_context(is_phone).new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Failed to load resource" in message.text or errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(page_url) or errors.append(request.url))
        page.goto(page_url)
        pages.append(page)
        return page

    yield open_monitored_page
    for page in pages:
        assert page.evaluate("window.ran") is None
        page.close()
    assert not errors


@pytest.fixture(scope="module", params=["hycorec_run", "redial_run"], ids=["sample", "redial"])
def service(request, serve_run, served_workspace):
    """A running service on each catalogue, with its `url` and `advisor`."""
    run_manager = RunManager(served_workspace, str(request.getfixturevalue(request.param)))
    with serve_run(run_manager) as url:
        yield SimpleNamespace(url=url, advisor=run_manager.current_run.advisor)


def test_chat_slider_and_cards_work_by_keyboard(open_page, base_url):
    page = open_page(base_url)
    messages = [{"role": "user", "text": "I loved Alien (1979)"}]
    displayed_titles = send_message(page, messages[0]["text"])
    assert displayed_titles == fetch_expected_titles(page, messages=messages)
    expect(page.locator(".bubble.assistant")).to_have_count(1)
    expect(page.locator(".card .reasons").first).not_to_be_empty()

    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Tail dial")).to_be_focused()
    page.keyboard.press("End")
    assert wait_for_titles(page) == fetch_expected_titles(page, messages=messages, tail=3) != displayed_titles
    page.keyboard.press("Home")
    assert wait_for_titles(page) == displayed_titles

    for key in ["Tab", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".subject")).to_have_text(displayed_titles[1])
    assert page.locator(".outlines path").count() == page.locator(".hyperedge").count() > 0
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert wait_for_titles(page)[:9] == [displayed_titles[0], *displayed_titles[2:]]
    expect(page.get_by_role("button", name=f"Undo leaving out {displayed_titles[1]}")).to_be_focused()
    page.keyboard.press("Enter")
    assert wait_for_titles(page) == displayed_titles
    expect(page.locator(".card .title").nth(1)).to_be_focused()


def test_stale_response_does_not_overwrite_newer_state(open_page, base_url):
    page, paused_routes = open_page(base_url), []
    initial_titles = wait_for_titles(page)
    page.route("**/recommend", lambda route: paused_routes.append(route), times=1)
    with page.expect_request("**/recommend"):
        page.get_by_label("Tail dial").fill("0.05")
    page.get_by_label("Tail dial").fill("3")
    latest_titles = fetch_expected_titles(page, tail=3)
    paused_routes.pop().continue_()
    assert wait_for_titles(page) == latest_titles != initial_titles

    page.route("**/chat", lambda route: paused_routes.append(route), times=1)
    with page.expect_request("**/chat"):
        page.locator("#examples button").first.click()
    page.get_by_role("button", name="Start over").click()
    paused_routes.pop().continue_()
    assert wait_for_titles(page) == initial_titles
    assert page.locator(".bubble").count() == 0

    page.route("**/recommend", lambda route: paused_routes.append(route), times=2)
    with page.expect_request("**/recommend"):
        page.locator(".card .remove").first.click()
    page.locator(".card .remove").first.click()
    with page.expect_request("**/recommend"):
        paused_routes.pop().continue_()  # its response still has the card that was removed second
    assert get_titles(page)[:8] == initial_titles[2:]
    paused_routes.pop().continue_()
    assert len(wait_for_titles(page)) == 10
    assert page.locator(".undo-row span").all_text_contents() == [f"Left out {title}" for title in initial_titles[:2]]


def test_state_survives_reload_until_start_over(open_page, service):
    page = open_page(service.url)
    initial_state, user_id = read_page_state(page), service.advisor.list_user_ids()[0]
    initial_stored_state = page.evaluate("sessionStorage.session")
    page.locator("summary").click()
    select_first_match(page, "Items you liked", "toy story")
    wait_until(page, "document.querySelector('.chips .liked')")
    select_first_match(page, "A known user", user_id.upper())
    wait_until(page, "document.querySelector('.chips .known-user')")
    removed_title = send_message(page, "I loved The Matrix (1999)")[0]
    page.locator(".card .remove").first.click()
    page.get_by_label("Tail dial").fill("1.5")
    wait_for_titles(page)
    page.locator(".card .title").nth(1).click()
    page.get_by_label("Your message").fill("<b>more</b>")
    state = read_page_state(page)
    assert state["chips"] == [f"User {user_id}", "Toy Story (1995)", f"Not {removed_title}"]
    assert (len(state["messages"]), state["fields"]) == (2, ["", "", "<b>more</b>", "1.50", "1.5"])
    page.reload()
    assert read_page_state(page) == state

    paused_routes = []
    page.route("**/chat", lambda route: paused_routes.append(route), times=1)
    with page.expect_request("**/chat"):
        page.get_by_role("button", name="Send").click()
    page.reload()
    paused_routes.pop().abort()
    *earlier_messages, reply = read_page_state(page)["messages"]
    assert earlier_messages == [*state["messages"], "user: <b>more</b>"]
    assert reply.startswith("assistant: ")

    page.locator("summary").click()
    for label in ["Items you liked", "A known user", "Your message"]:
        page.get_by_label(label).fill("x")
    page.locator(".kind-toggle.kind-entity").click()
    page.get_by_role("button", name="Start over").click()
    assert read_page_state(page) == initial_state
    assert page.evaluate("sessionStorage.session") == initial_stored_state


def test_stored_state_of_other_dataset_or_version_is_discarded(open_page, base_url):
    page = open_page(base_url)
    initial_state = read_page_state(page)
    stored_state = json.loads(page.evaluate("sessionStorage.session"))
    stored_state["session"] |= {"messages": [{"role": "user", "text": "hi"}], "likedItems": [["1", "Tea"]], "tail": 2}

    def reload_with_state(state):
        page.evaluate("text => sessionStorage.session = text", json.dumps(state))
        page.reload()
        return read_page_state(page)

    assert reload_with_state(stored_state | {"version": stored_state["version"] + 1}) == initial_state
    stored_state["session"]["dataset"] = "shop"
    assert reload_with_state(stored_state) == initial_state | {
        "fields": ["", "", "hi", "0.00", "0"],  # the message without a reply returns to the message field
        "alerts": ["The service now serves sample instead of shop, so the page has started over.", ""],
    }


def test_removal_keeps_scroll_position_and_ordinals_follow_cards(open_page, service):
    page = open_page(service.url)
    titles = wait_for_titles(page)
    page.locator(".card .remove").nth(8).dblclick()
    assert wait_for_titles(page)[:9] == [*titles[:8], titles[9]]
    assert page.locator("#cards > li").nth(8).text_content() == f"UndoLeft out {titles[8]}"
    assert page.locator(".card .rank").all_text_contents() == [str(number) for number in range(1, 11)]
    assert get_scroll_top(page, "#cards") > 0
    undo_button = page.get_by_role("button", name="Undo")
    expect(undo_button).to_be_in_viewport()
    undo_button.dblclick()
    assert wait_for_titles(page) == titles
    assert page.locator("#explanation-title").text_content() == titles[0]  # the second click selected no card

    scroll_to_end(page, "#cards")
    send_message(page, "I loved The Matrix (1999)")
    assert get_scroll_top(page, "#cards") == 0
    scroll_to_end(page, "#cards")
    page.get_by_label("Tail dial").fill("2")
    wait_for_titles(page)
    assert get_scroll_top(page, "#cards") == 0

    page.locator(".card .remove").nth(1).click()
    titles, shown_ids = wait_for_titles(page), get_card_ids(page)
    with page.expect_request("**/chat") as request_info:
        send_message(page, "tell me about the fourth one")
    assert request_info.value.post_data_json["messages"][-1]["shown"] == shown_ids
    assert page.locator(".bubble").last.text_content().startswith(f"assistant: “{titles[3]}”")
    assert page.locator(".undo-row").count() == 0


def test_badges_and_hyperedge_totals_come_from_service(open_page, service):
    page = open_page(service.url)
    wait_for_titles(page)
    level_count = service.advisor.about().popularity_levels
    expect(page.get_by_label("Tail dial")).to_have_accessible_description(re.compile(f"from 1, .* to {level_count}"))
    edges = service.advisor.hyperedges(get_card_ids(page)[0])
    dialogue_total = next(edge.kind_total for edge in edges if edge.kind == "dialogue")
    assert dialogue_total > sum(edge.kind == "dialogue" for edge in edges)  # the service itself returns only a part
    drawn_count = page.locator(".hyperedge.kind-dialogue").count()
    assert page.locator(".kind-toggle.kind-dialogue small").text_content() == f"{drawn_count} of {dialogue_total}"
    scroll_to_end(page, "#explanation")
    page.locator(".card .title").nth(1).click()
    wait_for_titles(page)
    assert get_scroll_top(page, "#explanation") == 0
    assert page.locator("#paths .reason").all_text_contents() == fetch_items(page)[1]["reasons"]

    # The popularity level does not determine `is_popular`, so the page must show whichever value it receives.
    items = [item | {"is_popular": index < 3} for index, item in enumerate(fetch_items(page))]
    page.route("**/recommend", lambda route: route.fulfill(json={"items": items, "unknown_ids": []}), times=1)
    page.get_by_label("Tail dial").fill("1")
    wait_for_titles(page)
    assert page.locator(".card .popularity").all_text_contents() == [
        f"{'Popular' if item['is_popular'] else 'Long tail'} · level {item['popularity_level']} of {level_count}"
        for item in items
    ]
    assert page.locator("#tail-share").text_content() == "7 of 10 from the long tail"


def test_back_closes_explanation_in_mobile_viewport(open_page, service):
    page = open_page(service.url, is_phone=True)
    page.set_viewport_size({"width": 640, "height": 320})  # in landscape, even a short explanation scrolls
    wait_for_titles(page)
    dialog, initial_index = page.locator("#explanation"), page.evaluate("navigation.currentEntry.index")

    def open_dialog():
        page.locator(".card .title").nth(5).tap()
        wait_for_titles(page)
        assert get_scroll_top(page, "#explanation") == 0
        assert page.evaluate("navigation.currentEntry.index") == initial_index + 1
        scroll_to_end(page, "#explanation")

    def wait_until_closed():
        wait_until(page, f"navigation.currentEntry.index === {initial_index} && !document.querySelector(':modal')")

    for close_dialog in [
        page.go_back,
        page.get_by_role("button", name="Close").tap,
        lambda: page.touchscreen.tap(180, 10),  # the backdrop
    ]:
        open_dialog()
        close_dialog()
        wait_until_closed()

    assert page.locator("#recommendations").bounding_box()["y"] < 0
    slider_box = page.get_by_label("Tail dial").bounding_box()
    with page.expect_request("**/recommend"):  # a locator's `tap` would scroll the document by itself
        page.touchscreen.tap(slider_box["x"] + slider_box["width"] / 2, slider_box["y"] + slider_box["height"] / 2)
    titles = wait_for_titles(page)
    assert 0 <= page.locator("#recommendations").bounding_box()["y"] < 10
    open_dialog()
    page.reload()
    wait_for_titles(page)
    expect(dialog.locator("h2")).to_be_visible()
    assert dialog.locator("h2").text_content() == titles[5]
    page.set_viewport_size(DESKTOP_OPTIONS["viewport"])  # the dialog becomes a column
    wait_until_closed()
    expect(dialog).to_be_visible()


def test_markup_is_not_parsed_and_rejected_message_is_restored(open_page, base_url):
    page = open_page(base_url)
    send_message(page, SPECIAL_CHARACTER_TITLE)
    assert page.locator(".bubble.user").text_content() == f"user: {SPECIAL_CHARACTER_TITLE}"

    def exclude_other_items(route):
        other_ids = [str(item) for item in range(1, 121)]
        route.continue_(post_data=json.dumps({"exclude": other_ids}))

    page.route("**/chat", exclude_other_items, times=1)
    assert send_message(page, "more") == [SPECIAL_CHARACTER_TITLE]
    expect(page.locator(".subject")).to_have_text(SPECIAL_CHARACTER_TITLE)
    expect(page.locator("#drawing")).to_contain_text("<i>noir</i>")
    page.locator("summary").click()
    select_first_match(page, "Items you liked", "zork")
    expect(page.locator("#profile-chips span")).to_have_text(SPECIAL_CHARACTER_TITLE)
    assert page.locator("main img").count() == 0

    wait_for_titles(page)
    page.route("**/chat", lambda route: route.continue_(post_data=json.dumps({"<b>x</b>": 1})), times=1)
    send_message(page, "again")
    expect(page.get_by_role("alert")).to_contain_text("<b>x</b>")
    expect(page.get_by_label("Your message")).to_have_value("again")
    assert page.locator(".bubble").count() == 4

    page.route("**/chat", lambda route: route.continue_(post_data=json.dumps({"user_id": "<b>y</b>"})), times=1)
    assert len(send_message(page, "again")) == 10
    expect(page.get_by_role("alert")).to_contain_text("has skipped them: <b>y</b>")


def test_interaction_run_works_in_mobile_viewport(open_page, serve_run, awing_run):
    with serve_run(awing_run) as base_url:
        page = open_page(base_url, is_phone=True)
        select_first_match(page, "Items you liked", "blade runer 1982")
        expect(page.locator("#profile-chips .liked")).to_contain_text("Blade Runner (1982)")
        item_ids = [page.request.get(f"{base_url}/items?q=Blade Runner (1982)").json()["items"][0]["item_id"]]
        assert wait_for_titles(page) == fetch_expected_titles(page, items=item_ids)
        page.get_by_label("A known user").tap()
        expect(page.locator("#user-search-matches")).to_contain_text("TAILGRAPH_TOKEN")
        with page.expect_response("**/recommend"):
            page.get_by_label("A known user").fill("nobody")
        page.keyboard.press("Enter")
        expect(page.locator("#user-search-matches")).to_contain_text("known user's complete id")
        user = "u41"
        page.get_by_label("A known user").fill(user.upper())
        expect(page.get_by_role("option")).to_have_text([user])
        page.get_by_role("option").first.tap()
        displayed_titles = wait_for_titles(page)
        assert displayed_titles == fetch_expected_titles(page, items=item_ids, user_id=user)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE_OPTIONS["viewport"]["width"]

        expect(page.locator("#explanation")).to_be_hidden()
        page.locator(".card .title").nth(2).tap()
        expect(page.locator(".subject")).to_have_text(displayed_titles[2])
        expect(page.locator(".subject")).to_be_visible()
        page.get_by_role("button", name="Close").tap()
        expect(page.locator("#explanation")).to_be_hidden()


def test_page_prompts_for_token_and_stores_it(open_page, serve_run, hycorec_run):
    with serve_run(hycorec_run, AccessPolicy(is_loopback=False, token=TOKEN)) as base_url:
        page = open_page(base_url)
        page.locator("#token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#token-hint")).to_contain_text("not accepted")
        page.locator("#token").fill(TOKEN)
        page.keyboard.press("Enter")
        assert len(wait_for_titles(page)) == 10
        page.reload()
        assert len(wait_for_titles(page)) == 10
        page.locator("summary").click()
        page.get_by_label("A known user").fill("U4")
        expect(page.get_by_role("option")).to_have_text(["u4", *[re.compile("^u4.$")] * 5])


def check_member_search(page):
    """Check the popularity badge and the search status of a file from `show --html`."""
    assert re.fullmatch(r"Popularity level \d of \d", page.locator("#popularity").text_content())
    member_name = page.locator("button.member.Item").first.evaluate("button => button.firstChild.data")
    for query, expected_status in [
        ("<b>qz", "No drawn member matches “<b>qz”."),
        (member_name.upper(), "Found 1 member."),
        (" ", ""),
    ]:
        page.get_by_label("Find a member").fill(query)
        assert page.get_by_role("status").text_content() == expected_status


def test_show_html_reports_search_without_match_on_redial(open_page, redial_run, tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGRAPH_HOME", str(redial_run.parent.parent))
    html_path = tmp_path / "drawing.html"
    CliRunner().invoke(app, ["show", "redial", "The Matrix (1999)", "--as", "item", "--html", str(html_path)])
    check_member_search(open_page(html_path.as_uri()))


def test_show_html_writes_self_contained_interactive_file(open_page, served_workspace, snapshot, tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGRAPH_HOME", str(served_workspace.home))
    html_path = tmp_path / "drawing.html"
    cli_output = json.loads(
        CliRunner().invoke(app, ["show", "sample", "zork", "--html", str(html_path), "--json"]).stdout
    )
    assert (cli_output["id"], cli_output["html"]) == (SPECIAL_CHARACTER_ID, str(html_path))
    page = open_page(html_path.as_uri())
    assert page.locator("h1").text_content() == page.locator(".subject").text_content() == SPECIAL_CHARACTER_TITLE
    assert page.locator(".outlines path").count() == len(cli_output["hyperedges"])
    assert page.locator("img").count() == 0
    check_member_search(page)

    page.get_by_label("Find a member").fill("oir")
    assert page.locator(".highlighted").count() == 0
    page.get_by_label("Find a member").fill("<I>NOIR")
    expect(page.locator(".highlighted").first).to_have_text("<i>noir</i>×2")
    page.locator("button.highlighted").focus()
    assert (page.locator(".selected").count(), page.locator(".connectors path").count()) == (2, 1)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".status")).to_contain_text("horror: entity")
    page.locator(".kind-toggle.kind-entity").click()
    assert page.locator(".hyperedge.kind-entity").count() == 0

    notebook_path = tmp_path / "notebook.html"
    notebook_path.write_text(Explorer().draw("zork")._repr_html_(), encoding="utf-8")
    expect(open_page(notebook_path.as_uri()).frame_locator("iframe").locator(".subject")).to_have_text(
        SPECIAL_CHARACTER_TITLE
    )
