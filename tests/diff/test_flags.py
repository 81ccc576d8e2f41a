from nonet.diff.flags import find_flags
from nonet.model.diff import Comparison
from nonet.model.review import FlagReason


def test_only_risky_changes_are_flagged(source):
    case = "def test_%s():\n    assert %s\n"
    key = "ghp_" + "a1" * 18
    old = source.commit_files(
        "Old",
        {
            "tests/test_gone.py": "GONE = 1\n",
            "tests/test_fewer.py": case % ("a", 1) + case % ("b", 2),
            "tests/test_renamed_case.py": case % ("c", 3),
            "web/cart.spec.ts": "it('adds', () => {})\n",
            "tests/test_off.py": case % ("off", "None") * 3,
            "leaked.py": f"KEY = '{key}'\n",
        },
    )
    source.run_git("rm", "tests/test_gone.py")
    source.run_git("mv", "tests/test_off.py", "off.py.txt")
    new = source.commit_files(
        "New",
        {
            "tests/test_fewer.py": case % ("a", 1),
            "tests/test_renamed_case.py": case % ("d", 3),
            "web/cart.spec.ts": "it.skip('adds', () => {})\n",
            "leaked.py": "KEY = read()\n",
            ".github/workflows/ci.yml": "on: push\n",
            ".nonet.toml": "check = 'true'\n",
            "web/package.json": "{}\n",
            ".env.local": "A=1\n",
            ".env.example": "A=\n",
            "settings.py": f"TOKEN = '{key}'\n",
            "latest.py": "mask = 'task-" + "x" * 50 + "'\nquery.skip(1)\n",
            "video.mp4": b"\0" * 1_000_001,
        },
    )

    assert {flag.path.decode(): flag.reason for flag in find_flags(source.path, Comparison(old, new))} == {
        "tests/test_gone.py": FlagReason.TESTS_DELETED,
        "tests/test_fewer.py": FlagReason.TESTS_DELETED,
        "off.py.txt": FlagReason.TESTS_DELETED,
        "web/cart.spec.ts": FlagReason.TESTS_SKIPPED,
        ".github/workflows/ci.yml": FlagReason.CI,
        ".nonet.toml": FlagReason.NONET,
        "web/package.json": FlagReason.DEPENDENCIES,
        ".env.local": FlagReason.SECRET,
        "settings.py": FlagReason.SECRET,
        "video.mp4": FlagReason.LARGE,
    }
