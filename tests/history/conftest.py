from tests.rigs.processes import spawn  # noqa: F401
