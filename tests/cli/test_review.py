from nonet.protocol.review import OpenReview, SendComments
from tests.support.errors import raises_code


def test_review_workflow_ends_in_a_partial_merge(source, nonet):
    pane = nonet.create_pane("tax")
    pane.commit_files("Tax", {"tax.py": "RATE = 0.2\n", ".env.local": "KEY=1\n"})

    assert nonet.run_expecting_error("review", "tax", "-c", "tax.py:2", "Hm").code == "line_not_found"
    error = nonet.run_expecting_error("review", "tax", "-c", "taxes.py", "Hm")
    assert error.code == "path_not_changed" and "tax.py" in error
    assert nonet.run_command("review", "tax", "-c", "./tax.py:1", "Why?", "--send").splitlines() == [
        "0 files to review",
        "⚑ .env.local: looks like a secret",
        "✎ tax.py:1 (sent): Why?",
    ]
    nonet.wait_for_screen_text("tax", "RATE = 0.2")

    partial_diff = nonet.run_json("diff", "tax", "--without", ".env.local")
    nonet.run_command("merge", "tax", "--snapshot", partial_diff["snapshot"])
    assert source.run_git("ls-files").split() == ["README.md", "cart.py", "tax.py"]
    assert [change.path for change in nonet.send_request(OpenReview("tax")).full.files] == [b".env.local"]


def test_quoted_code_is_never_typed_into_a_shell(nonet):
    nonet.create_pane("bare", "sh")

    with raises_code("pane_is_shell"):
        nonet.send_request(
            SendComments("bare", nonet.send_request(OpenReview("bare")).preview, [], "touch ran")
        )


def test_synced_commits_need_no_review(source, nonet, create_idle_pane):
    pane = create_idle_pane("tax")
    pane.write_file("tax.py", "RATE = 0.2\n")
    nonet.run_command("review", "tax", "--done")
    source.commit_files("Upstream", {"upstream.py": "x = 1\n"})

    nonet.run_command("sync", "tax")
    pane.write_file("more.py", "y = 2\n")

    assert pane.read_file("upstream.py") == "x = 1\n"
    assert [change.path for change in nonet.send_request(OpenReview("tax")).unreviewed] == [b"more.py"]
    nonet.wait_for_pane("tax", lambda pane: pane.changes.to_review)
