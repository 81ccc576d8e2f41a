"""Fault injection into nonet's own processes."""

import os
import textwrap


def inject_code(directory, module, code):
    """Run `code` at the start of each `python -m module` that this test starts from now on."""
    (directory / "injected").mkdir()
    (directory / "injected" / "sitecustomize.py").write_text(
        f"import os, sys\nif {module!r} in sys.orig_argv:\n{textwrap.indent(textwrap.dedent(code), '    ')}"
    )
    os.environ["PYTHONPATH"] = str(directory / "injected")
