"""The page, in headless Chromium."""

from playwright.sync_api import expect

from tests.support.fake_agent import BlockingHandler, RawReply, build_node, make_finding, make_rejection
from tests.support.handlers import SECRET, make_file_writer, write_agent_output
from tests.support.harness import make_issue

MARKUP = "<img src=x onerror=document.title='ran'><script>document.title='ran'</script></p>&amp;"


def get_card(page, node):
    return page.locator(f".card[data-node='{node}']")


def test_page_updates_live_and_renders_agent_output_as_redacted_text(
    harness, fake_agent, start_web_server, page
):
    agent_text, redacted_text = f"{MARKUP} {SECRET}", f"{MARKUP} [redacted]"
    fake_agent.add_rule(
        "build",
        first_build := BlockingHandler(make_file_writer({"<b>.txt": f"{agent_text}\n"})),
        fix_build := BlockingHandler(),
        node="a",
    )
    fake_agent.add_rule(
        "review",
        make_rejection(make_finding(agent_text, file="<i>.txt")),
        second_review := BlockingHandler(),
        node="a",
    )
    fake_agent.add_rule(
        "build", RawReply(status="refused", detail=f"Red: \x1b[31m{agent_text}"), build_node, node="<u>&#"
    )
    server, request_urls = start_web_server(APP_TOKEN=SECRET), []
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto(server.url)
    expect(page.locator("#empty-state")).to_contain_text("no runs yet")

    plan = harness.write_plan(
        make_issue("a", title=agent_text), make_issue("b", after=["a"]), make_issue("<u>&#", regions=["u"])
    )
    run = harness.create_client(APP_TOKEN=SECRET).run(plan)["run"]
    expect(get_card(page, "a")).to_contain_text(f"running{redacted_text}Being built.")
    expect(get_card(page, "b")).to_contain_text("Waiting for a to land.")
    expect(page.locator("#notices")).to_contain_text(f"Red: {redacted_text}")
    expect(page.locator("#notices .command code")).to_have_text(f"crwctl answer {run} ask-1")

    get_card(page, "a").click()
    write_agent_output(first_build.wait_for_call(), f"\x1b[31m{agent_text}\n")
    expect(page.locator("#activity p")).to_have_text([redacted_text])
    first_build.unblock_call()
    expect(page.locator(".finding")).to_have_text(f"P1<i>.txt:1{redacted_text}")
    expect(page.locator(".file summary code")).to_have_text("<b>.txt")
    expect(page.locator(".added")).to_have_text(f"+{redacted_text}")
    expect(page.locator("#tokens")).to_contain_text("unit-check10")

    # The user's text selection survives updates and a daemon crash.
    page.locator(".added").select_text()
    fix_build.wait_for_call()
    expect(page.locator(".lane[aria-current] [data-kind=review][data-outcome=failed]")).to_have_count(1)
    harness.kill_daemon()
    harness.client.answer(run, "ask-1")
    expect(get_card(page, "<u>&#")).to_have_attribute("data-state", "landed")
    assert page.evaluate("getSelection().toString()").strip() == f"+{redacted_text}"

    # An open page does not restart a stopped daemon.
    harness.client.stop()
    expect(page.locator("#error-banner")).to_contain_text("crwctl daemon start")
    assert not harness.paths.socket.exists()
    harness.client.start()
    fix_build.unblock_call()
    second_review.unblock_call()
    expect(page.locator("#run-header")).to_contain_text("succeeded")
    expect(page.locator("#error-banner")).to_be_hidden()

    harness.wait_for_run(run)
    page.reload()
    expect(page.locator("#activity p")).to_have_text([redacted_text])
    expect(page.locator(".added").first).to_have_text(f"+{redacted_text}")
    assert SECRET not in page.content()
    assert page.locator("body :is(b, i, u, script, img:not(.brand img))").count() == 0
    assert page.title() == "plan: succeeded · crwd"
    get_card(page, "<u>&#").click()
    expect(page.locator("#panel-title")).to_have_text("<u>&#")
    assert {url[: len(server.url)] for url in request_urls} == {server.url}


def test_500_node_graph_supports_search_and_keyboard_navigation(harness, fake_agent, start_web_server, page):
    fake_agent.add_rule("build", first_build := BlockingHandler(), node="n0")
    fake_agent.add_rule("build", BlockingHandler(), node="n1")
    issues = [make_issue(f"n{index}", after=[f"n{index - 1}"] if index else []) for index in range(500)]
    run = harness.start_run(*issues)
    first_build.wait_for_call()
    base_url = start_web_server().url
    page.goto(f"{base_url}#run=plan&node=n400")
    expect(page.locator(".card")).to_have_count(500)
    expect(page.locator("#node-status")).to_contain_text("Waiting for n399 to land.")
    expect(get_card(page, "n400")).to_be_in_viewport()
    expect(page).to_have_url(f"{base_url}#run={run}&node=n400")

    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()
    page.locator("#search").focus()
    for key in ("Tab", "End", "ArrowUp"):
        page.keyboard.press(key)
    scroll_top = page.locator("#graph").evaluate("graph => graph.scrollTop")
    first_build.unblock_call()
    expect(get_card(page, "n0")).to_have_attribute("data-state", "landed")
    assert page.locator("#graph").evaluate("graph => graph.scrollTop") == scroll_top > 0
    page.keyboard.press("Enter")
    expect(page.locator("#panel-title")).to_have_text("n498")
    page.keyboard.press("Escape")
    expect(get_card(page, "n498")).to_be_focused()

    page.locator("#search").fill("N49")
    expect(page.locator(".card")).to_have_count(11)
    page.locator("#search").clear()
    page.get_by_role("button", name="1 running").click()
    expect(page.locator(".card strong")).to_have_text(["n1"])
    expect(page.locator("a.lane .lane-label")).to_have_text(["the run", "n1"])

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("main").evaluate("main => main.scrollWidth") <= 360
