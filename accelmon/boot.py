"""Internal. `python boot.py MODULE [ARGUMENT...]` calls that module's `main()`.

The package is loaded by its location, so another interpreter sees none of our site-packages, and no file
in the current folder is ever imported.
"""

import sys

if __name__ == "__main__":
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        sys.exit("accelmon needs Python 3.10 or newer, and " + sys.executable + " is older.")

    import importlib
    import importlib.util
    import os.path

    for stream in (sys.stdout, sys.stderr) if sys.platform == "win32" else ():
        if hasattr(stream, "reconfigure"):  # a job's log is read as UTF-8, and the code page lacks most of it
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    folder = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120  (pathlib is slow to import)
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    spec = importlib.util.spec_from_file_location("accelmon", folder + "/__init__.py")
    assert spec and spec.loader
    sys.modules["accelmon"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["accelmon"])

    from accelmon.common.crashes import report, report_strays
    from accelmon.common.startup import prepare_process

    try:
        report_strays()
        prepare_process()
        sys.exit(importlib.import_module(sys.argv.pop(1)).main())
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(report(error))
