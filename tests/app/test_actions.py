"""The key tables, and their agreement with the code that they name by string."""

import importlib
import pkgutil
import re

import pytest
from textual.dom import DOMNode

import nonet.app
from nonet.app import action_handlers
from nonet.app.actions import ACTIONS
from nonet.app.screen_actions import DIFF_ACTIONS, REVIEW_ACTIONS
from nonet.app.screens.review import handlers as review_handlers
from nonet.util import paths


def list_widget_classes():
    for module_info in pkgutil.walk_packages(nonet.app.__path__, "nonet.app."):
        for value in vars(importlib.import_module(module_info.name)).values():
            if (
                isinstance(value, type)
                and issubclass(value, DOMNode)
                and value.__module__ == module_info.name
            ):
                yield value


def test_grid_actions_match_handlers():
    assert ACTIONS.keys() == action_handlers.HANDLERS.keys()


def test_review_actions_match_handlers():
    assert REVIEW_ACTIONS.keys() - {action.name for action in DIFF_ACTIONS} == review_handlers.HANDLERS.keys()


def test_every_binding_names_existing_method():
    classes = list(list_widget_classes())
    missing_methods = []
    for owner in classes:
        for binding in vars(owner).get("BINDINGS", ()):
            namespace, method = re.match(r"(?:(\w+)\.)?(\w+)", binding.action).groups()
            if namespace == "focused":  # It is a method of one of Textual's widgets.
                continue
            if not any(hasattr(cls, f"action_{method}") for cls in (classes if namespace else [owner])):
                missing_methods.append((owner.__name__, binding.action))
    assert classes and not missing_methods


def test_every_style_selector_names_existing_class():
    def list_subclass_names(cls):
        return {cls.__name__}.union(*map(list_subclass_names, cls.__subclasses__()))

    style_sheets = " ".join(vars(cls).get("DEFAULT_CSS", "") for cls in list_widget_classes())
    selectors = set(re.findall(r"\b_?[A-Z]\w+", style_sheets))
    assert selectors and selectors - list_subclass_names(DOMNode) == set()


@pytest.fixture
def review_key_conflict():
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_text('[keys]\n"review.merge" = "j"\n"review.down" = "j"\n')
    return "`review.down` and `review.merge`"


def test_doctor_reports_review_key_conflict(nonet, review_key_conflict):
    assert review_key_conflict in nonet.run_unchecked("doctor").stdout


def test_app_reports_review_key_conflict_at_startup(nonet, review_key_conflict):
    nonet.open_app().wait_for_text("`review.down`", "`review.merge`")
