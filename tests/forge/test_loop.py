"""The whole loop, through the commands and through the app."""

from nonet.protocol.session import StopSession
from tests.support.pull_requests import list_subjects, push_commit


def get_pull_request(nonet):
    return nonet.run_json("ls")[0]["pull_request"]


def test_commands_take_an_issue_through_feedback_to_merged(nonet, agents, forge):
    forge.project.issues[7] = ("Tax", "Add it.")
    name = nonet.run_command("new", "--issue", "7").strip()
    agents.wait_for_messages(name, ["Resolve #7: Tax\n\n> Add it."])
    nonet.run_command("wait", name)
    (nonet.get_pane(name).path / "tax.py").write_text("RATE = 2\n")
    nonet.run_command("pr", name, "--draft")
    pull_request = forge.pull_requests[1]
    assert (get_pull_request(nonet)["url"], pull_request.is_draft) == (pull_request.url, True)

    pull_request.add_thread("tax.py", 1, "Too high.", quote="RATE = 2")
    assert nonet.run_expecting_error("pr", name, "--feedback").code == "confirmation_required"
    assert "Too high." in nonet.run_command("pr", name, "--feedback", "--yes")
    nonet.run_command("wait", name)
    (nonet.get_pane(name).path / "tax.py").write_text("RATE = 0.2\n")
    nonet.send_request(StopSession())
    forge.is_responsive.clear()
    assert get_pull_request(nonet)["unresolved_comments"] == 1
    forge.is_responsive.set()
    assert nonet.run_command("pr", name, "--feedback", "--yes") == ""

    nonet.run_command("pr", name)
    assert list_subjects(forge.project) == ["Address review feedback", "Resolve #7: Tax"]
    forge.squash_merge(pull_request)
    assert nonet.run_json("pr", name, "--status")["state"] == "merged"
    nonet.wait_for_pane(name, lambda pane: pane.changes.landed)


def test_shell_never_receives_an_issues_text(nonet, forge):
    forge.project.issues[7] = ("$(touch ran)", "")

    nonet.run_command("new", "tax", "--issue", "7", "-a", "shell")

    assert nonet.run_json("queue", "tax") == []


def test_app_continues_a_pull_request_and_sends_its_feedback(nonet, agents, forge, teammate):
    push_commit(teammate, "feature", "Their work", {"tax.py": "RATE = 2\n"})
    pull_request = forge.add_pull_request("feature", "Tax")
    pull_request.add_thread("tax.py", 1, "Too [b]high.", quote="RATE = 2")
    app = nonet.open_app(size=(150, 40))
    app.press_after_prefix("n")
    app.wait_for_text("an issue, a pull request")
    app.send_keys("\x0f")
    app.wait_for_text("pull request #1")
    app.send_keys("\r")
    app.wait_for_text("pull request #1 Tax")
    app.send_keys("\r")
    app.wait_for_text("#1 open · 1 unresolved", "F feedback")

    app.press_after_prefix("v")
    app.wait_for_text("ada on tax.py:1", "Too [b]high.")
    app.send_keys("F")
    app.wait_for_text("y send to the agent")
    app.send_keys("y")

    app.wait_until(lambda: agents.read_received_messages("tax"))
    assert "> Too [b]high." in agents.read_received_messages("tax")[0]
