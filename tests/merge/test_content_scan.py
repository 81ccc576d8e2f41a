"""Secrets and conflict markers in the changes to merge."""

import pytest

from nonet.diff.flags import find_flags
from nonet.git.diff import MAX_TEXT_BYTES
from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.git.secret_patterns import find_secrets
from nonet.model.diff import Comparison
from nonet.model.merge import MergeMode, MergeStatus
from nonet.model.review import Flag, FlagReason
from tests.support.clone_fixture import CloneFixture, capture_state, install_hook

# Built from parts, so that no scanner reports this file as a leak.
KEY_HEADER, KEY_FOOTER = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
PRIVATE_KEY = f"{KEY_HEADER}\n{'MIIEow4z' * 8}\n{KEY_FOOTER}\n"
TOKEN = "ghp_" + "a1" * 18
PASSWORD = "q7Zk" + "2xW9mB4tLr8"
CONFLICT = f"{'<' * 7} HEAD\nours\n{'=' * 7}\ntheirs\n{'>' * 7} topic\n"


def get_flags(pane):
    preview = pane.compute_preview()
    return find_flags(get_scratch_repository_path(pane.clone), Comparison(preview.base, preview.tree))


@pytest.mark.parametrize(
    "text",
    [
        PRIVATE_KEY,
        PRIVATE_KEY.replace("\n", "\r\n"),
        '{"private_key": "' + PRIVATE_KEY.replace("\n", "\\n") + '"}',
        'KEY = ("' + PRIVATE_KEY.replace("\n", '\\n"\n    "') + '")',
        "key: |\n  " + PRIVATE_KEY.replace("\n", "\n  "),
        PRIVATE_KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n", 1),
        f"TOKEN={TOKEN}",
        f"https://user:{TOKEN}@forge.invalid/",
        "aws_access_key_id = AKIA" + "Q7" * 8,
        "sk-ant-" + "b2" * 20,
        f"postgres://admin:{PASSWORD}@db.shop.io/orders",
        f'DB_PASSWORD = "{PASSWORD}"',
        f'{{"clientSecret": "{PASSWORD}"}}',
        f"aws_secret_access_key={PASSWORD}\r\n",
    ],
)
def test_secret_is_detected(text):
    assert len(find_secrets(text.encode())) == 1


@pytest.mark.parametrize(
    "text",
    [
        f'if line.startswith("{KEY_HEADER}"):\n    parse_private_key_material(line)',
        f"For example:\n{KEY_HEADER}\n...\n{KEY_FOOTER}",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        "data:image/png;base64,iVBORwAKIA" + "AB" * 8 + "/w==",
        "task-" + "b2" * 24,
        f"postgres://admin:{PASSWORD}@localhost/orders",
        "postgres://admin:${PASSWORD}@db.shop.io/orders",
        'password = "correct-horse-battery1"',
        "password = readPasswordV2(prompt)",
    ],
)
def test_placeholder_or_lookalike_is_not_detected(text):
    assert find_secrets(text.encode()) == {}


@pytest.mark.parametrize("mode", [MergeMode.MERGE, MergeMode.BRANCH])
def test_added_private_key_is_refused_even_with_snapshot(source, mode):
    pane, before = CloneFixture(source, files={"deploy.pem": PRIVATE_KEY}), capture_state(source)

    attempt = pane.attempt_merge(mode=mode, snapshot=pane.take_snapshot())

    assert (attempt.status, attempt.has_secrets) == (MergeStatus.REFUSED, True)
    assert "a private key in deploy.pem" in attempt.detail
    assert capture_state(source) == before
    assert not source.run_git("cat-file", "-t", attempt.commit, check=False)


def test_secret_in_lfs_content_is_refused(source):
    source.run_git("lfs", "install")
    source.commit_files("Track", {".gitattributes": "*.bin filter=lfs -text\n"})

    assert (
        "token in dump.bin" in CloneFixture(source, files={"dump.bin": f"{TOKEN}\n"}).attempt_merge().detail
    )


def test_secret_in_large_binary_file_is_refused(source):
    content = bytes(MAX_TEXT_BYTES) + TOKEN.encode()

    assert CloneFixture(source, files={"core": content}).attempt_merge().has_secrets


def test_allow_secrets_lands_secret(source):
    CloneFixture(source, files={"deploy.pem": PRIVATE_KEY}).merge_work(allow_secrets=True)

    assert source.read_committed_file("deploy.pem") == PRIVATE_KEY


def test_secret_removed_by_later_commit_is_refused_only_with_keep_commits(source):
    pane = CloneFixture(source)
    pane.commit_files("Add settings", {"settings.py": f"TOKEN = '{TOKEN}'\n"})
    pane.commit_files("Read the token", {"settings.py": "TOKEN = read_token()\n"})

    assert 'token in settings.py (commit "Add settings")' in pane.attempt_merge(keep_commits=True).detail
    pane.merge_work()


def test_secret_in_commit_message_is_refused(source):
    pane = CloneFixture(source, files={"a": "1\n"}, prompt=f"Deploy with {TOKEN}")

    assert "a GitHub token in a commit message" in pane.attempt_merge().detail


def test_secret_added_by_hook_is_refused(source):
    install_hook(source, "pre-commit", f"echo {TOKEN} > a; git add a")

    assert CloneFixture(source, files={"a": "1\n"}).attempt_merge().has_secrets


def test_rotated_key_is_refused(source):
    source.commit_files("Add a key", {"test.pem": PRIVATE_KEY})

    assert (
        CloneFixture(source, files={"test.pem": PRIVATE_KEY.replace("4z", "5y")}).attempt_merge().has_secrets
    )


def test_file_with_secret_that_target_already_has_may_be_renamed(source):
    source.commit_files(
        "Add fixtures", {"old.py": f"A = '{TOKEN}'\n", "old.p12": b"\0key", ".env": "PORT=1\n"}
    )
    pane = CloneFixture(source, files={"new.py": f"B = '{TOKEN}'\n", ".env": "PORT=2\n"})
    pane.run_git("rm", "old.py")
    pane.run_git("mv", "old.p12", "new.p12")

    assert pane.attempt_merge().status is MergeStatus.LANDED


def test_new_credentials_file_is_refused_but_not_its_template(source):
    pane = CloneFixture(source, files={".env.local": "A=1\n", ".env.local.example": "A=\n"})

    attempt = pane.attempt_merge()

    assert attempt.has_secrets
    assert (".env.local" in attempt.detail, ".example" in attempt.detail) == (True, False)


@pytest.fixture
def pane_after_stash_conflict(source):
    pane = CloneFixture(source, files={"cart.py": "stashed\n"})
    pane.run_git("stash")
    pane.commit_files("Change the cart", {"cart.py": "committed\n"})
    pane.run_git("stash", "pop", check=False)
    return pane


def test_stash_conflict_is_flagged_in_review(pane_after_stash_conflict):
    assert get_flags(pane_after_stash_conflict) == [Flag(FlagReason.MARKERS, b"cart.py")]


def test_stash_conflict_lands_only_with_reviewed_snapshot(pane_after_stash_conflict):
    pane = pane_after_stash_conflict

    assert "conflict markers in cart.py" in pane.attempt_merge().detail
    assert (
        "conflict markers in cart.py" in pane.attempt_merge(snapshot=pane.take_snapshot(), pinned=True).detail
    )
    pane.merge_work(snapshot=pane.take_snapshot())


@pytest.mark.parametrize(
    "text", [CONFLICT.replace("\n", "\r\n"), CONFLICT.split("ours\n")[1], CONFLICT.split("=\n")[1]]
)
def test_partly_resolved_conflict_is_refused(source, text):
    assert CloneFixture(source, files={"a": text}).attempt_merge().status is MergeStatus.REFUSED


def test_existing_markers_and_underlined_heading_land(source):
    source.commit_files("Add a guide", {"guide.md": CONFLICT})
    pane = CloneFixture(source, files={"guide.md": f"{CONFLICT}\nSummary\n=======\n"})

    assert pane.attempt_merge().status is MergeStatus.LANDED


def test_conflict_with_target_is_not_flagged_as_markers(source):
    pane = CloneFixture(source, files={"cart.py": "pane\n"})
    source.commit_files("Change the cart", {"cart.py": "user\n"})

    assert get_flags(pane) == []
