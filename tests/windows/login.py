"""For Windows. `login.py LIMITS COMMAND...` runs a command in a job object, as sshd does, and logs out."""

import ctypes
import struct
import subprocess
import sys

kernel = ctypes.WinDLL("kernel32")
job = kernel.CreateJobObjectW(None, None)
limits = struct.pack("16xI124x", int(sys.argv[1]))  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
assert kernel.SetInformationJobObject(job, 9, limits, len(limits))
assert kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
sys.exit(subprocess.call(sys.argv[2:], stdout=sys.stdout, stderr=sys.stderr))
