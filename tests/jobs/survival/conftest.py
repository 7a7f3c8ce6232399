from tests.rigs.plug_ins import install  # noqa: F401
from tests.rigs.processes import spawn  # noqa: F401
from tests.rigs.sshd import sshd  # noqa: F401
