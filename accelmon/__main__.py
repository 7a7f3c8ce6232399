"""The entry point. It imports nothing until it can catch Ctrl-C."""

import sys


def main() -> None:
    try:
        from accelmon.common.crashes import report_strays

        report_strays()
        from accelmon.cli.main import main as run

        run()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # such as a dependency that does not load
        from accelmon.common.crashes import report

        sys.exit(report(error))


if __name__ == "__main__":
    main()
