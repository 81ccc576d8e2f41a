from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.git.snapshot import take_snapshot
from nonet.model.changes import FileVersion
from nonet.model.review import Comment
from nonet.review.comments import mark_sent, save_comment
from nonet.review.rounds import (
    has_unreviewed_work,
    map_line_to_clone,
    open_review,
    read_commits,
    record_review,
)
from nonet.review.store import ReviewedWork, edit_review, mark_viewed
from tests.support.clones import AgentClone
from tests.support.repository import Repository


def make_numbered_lines(**edits):
    return "".join(f"{edits.get(f'_{line}', line)}\n" for line in range(1, 31))


def record_full_review(agent):
    record_review(agent.clone, open_review(agent.clone).preview, [])


def list_unreviewed_lines(agent):
    """Return the lines that have changed since the last review."""
    review = open_review(agent.clone)
    patch = Repository(get_scratch_repository_path(agent.clone)).run_git(
        "diff", "-U0", review.incremental.old, review.preview.tree
    )
    return [line for line in patch.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]


def needs_review(agent):
    return has_unreviewed_work(agent.clone, open_review(agent.clone).preview)


def test_only_later_work_is_unreviewed_after_a_rebase(source):
    source.commit_files("Numbers", {"n": make_numbered_lines()})
    agent = AgentClone(source)
    assert not needs_review(agent)
    agent.commit_files("Five", {"n": make_numbered_lines(_5="five")})
    assert needs_review(agent)
    record_full_review(agent)

    source.commit_files("Theirs", {"n": make_numbered_lines(_25="theirs"), "other": "x\n"})
    agent.run_git("pull", "-q", "--rebase", str(source.path), "main")
    assert not needs_review(agent)

    agent.write_file("n", make_numbered_lines(_5="five", _15="fifteen", _25="theirs"))
    assert needs_review(agent)
    assert list_unreviewed_lines(agent) == ["-15", "+fifteen"]


def test_conflict_resolution_is_unreviewed(source):
    source.commit_files("Numbers", {"n": make_numbered_lines()})
    agent = AgentClone(source)
    agent.commit_files("Five", {"n": make_numbered_lines(_5="five"), "fine": "x\n"})
    record_full_review(agent)
    source.commit_files("Theirs", {"n": make_numbered_lines(_5="theirs")})
    agent.run_git("pull", "-q", "--no-rebase", str(source.path), "main", check=False)
    agent.commit_files("Resolve", {"n": make_numbered_lines(_5="both")})

    assert list_unreviewed_lines(agent) == ["-theirs", "+both"]


def test_unseen_files_stay_unreviewed(source):
    agent = AgentClone(source)
    agent.commit_files("Two", {"seen": "s\n", "unseen": "u\n"})
    preview = open_review(agent.clone).preview

    record_review(agent.clone, preview, [b"seen", b"unseen"])
    assert open_review(agent.clone).incremental is None

    record_review(agent.clone, preview, [b"unseen"])
    assert list_unreviewed_lines(agent) == ["+u"]


def test_all_work_is_unreviewed_if_the_reviewed_tree_is_missing(source):
    agent = AgentClone(source)
    agent.write_file("a", "a\n")
    with edit_review(agent.clone) as saved:
        saved.reviewed = ReviewedWork(source.head, "1" * 40)

    assert open_review(agent.clone).incremental is None
    assert needs_review(agent)


def test_viewed_mark_expires_when_its_file_changes(source):
    agent = AgentClone(source)
    agent.commit_files("Two", {"a": "a\n", "b": "b\n"})
    mark_viewed(agent.clone, [change.new for change in open_review(agent.clone).full.files], True)
    agent.write_file("b", "again\n")

    review = open_review(agent.clone)
    assert [change.new in review.viewed for change in review.full.files] == [True, False]


def test_attributes_of_the_clone_hide_no_change(source):
    agent = AgentClone(source)
    agent.commit_files(
        "Hide", {".gitattributes": "* -diff\n", ".git/info/attributes": "* -diff\n", "cart.py": "x\n"}
    )

    cart = open_review(agent.clone).full.files[-1]
    assert (cart.path, cart.added, cart.removed, cart.binary) == (b"cart.py", 1, 2, False)


def test_message_quotes_the_code_of_each_comment(source):
    agent = AgentClone(source)
    agent.write_file("cart.py", "def total(cart):\n\t'```'\n    return 0\n")
    [cart] = open_review(agent.clone).full.files
    save_comment(agent.clone, Comment("b", cart.new, False, 1, 3, "Why zero?"))
    save_comment(agent.clone, Comment("c", cart.old, True, 1, 2, "Keep this."))
    save_comment(agent.clone, Comment("a", cart.new, False, 0, 0, "Add a test."))

    assert open_review(agent.clone).message == (
        "I reviewed your changes and have 3 comments. Please address each one.\n\n"
        "1. cart.py\nAdd a test.\n\n"
        "2. cart.py:2-3\n````\n\t'```'\n    return 0\n````\nWhy zero?\n\n"
        "3. cart.py:2 (lines that you removed, numbered as they were)\n"
        "```\n    return sum(cart)\n```\nKeep this."
    )


def test_sent_comments_last_one_round(source):
    agent = AgentClone(source)
    agent.commit_files("Two", {"n": make_numbered_lines(), "passed": "p\n"})
    numbers, unaddressed = (change.new for change in open_review(agent.clone).full.files)
    for comment_id, version, line in (
        ("fixed", numbers, 4),
        ("moved", numbers, 19),
        ("passed", unaddressed, 0),
    ):
        save_comment(agent.clone, Comment(comment_id, version, False, line, line + 1, "Hm"))
    mark_sent(agent.clone, ["fixed", "moved", "passed"])
    record_full_review(agent)
    agent.write_file("n", make_numbered_lines(_5="five\nand more"))

    review = open_review(agent.clone)
    assert [(comment.id, comment.location, comment.outdated) for comment in review.incremental.comments] == [
        ("fixed", "n:5", True),
        ("moved", "n:21", False),
        ("passed", "passed:1", False),
    ]
    assert [(change.path, change.added) for change in review.incremental.files] == [(b"n", 2), (b"passed", 0)]
    assert review.message == ""

    mark_sent(agent.clone, [])
    assert open_review(agent.clone).full.comments == []


def test_comment_on_a_pruned_version_stays_on_its_file(source):
    agent = AgentClone(source)
    agent.write_file("a", "a\n")
    save_comment(
        agent.clone, Comment("x", FileVersion(b"a", 0o100644, "1" * 40), False, 3, 4, "Hm", ("old",))
    )

    [comment] = open_review(agent.clone).full.comments
    assert (comment.location, comment.quote, comment.outdated) == ("a", ("old",), True)


def test_line_of_the_merge_result_is_mapped_to_the_clone(source):
    source.commit_files("Numbers", {"n": make_numbered_lines()})
    agent = AgentClone(source)
    agent.commit_files("Twenty", {"n": make_numbered_lines(_20="twenty")})
    source.commit_files("Theirs", {"n": "two\nmore\n" + make_numbered_lines()})
    review = open_review(agent.clone)

    assert map_line_to_clone(agent.clone, review.snapshot, review.full.files[0].new, 21) == 19


def test_commit_list_has_only_the_agents_commits(source):
    agent = AgentClone(source)
    agent.commit_files("Add tax", {"tax.py": ""})
    tip = source.commit_files("Add notes", {"notes.md": ""})

    commits = read_commits(agent.clone, take_snapshot(agent.clone), tip)

    assert [commit.message for commit in commits] == ["Add tax"]
