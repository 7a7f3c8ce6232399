from tests.rigs.plug_ins import install  # noqa: F401
