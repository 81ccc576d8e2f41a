"""Filters environment variables."""

lazy from collections.abc import Mapping

# From `git rev-parse --local-env-vars`. If inherited, these point git at another repository.
_LOCAL_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in """ALTERNATE_OBJECT_DIRECTORIES COMMON_DIR CONFIG DIR GRAFT_FILE IMPLICIT_WORK_TREE INDEX_FILE
    INTERNAL_SUPER_PREFIX NAMESPACE NO_REPLACE_OBJECTS OBJECT_DIRECTORY PREFIX REPLACE_REF_BASE SHALLOW_FILE
    WORK_TREE""".split()
)


def remove_git_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _LOCAL_VARIABLES}
