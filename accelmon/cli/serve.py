"""`accelmon serve`."""

import ipaddress
import sys
from collections.abc import Callable
from typing import Any

import click

from accelmon.cli.output import user_settings, warn
from accelmon.common.crashes import report
from accelmon.common.errors import AccelmonError

_INTERVAL_S = 1.0


def _spare_tracebacks(server: Any) -> None:
    """The standard library's server would print one for each request that fails."""
    app = server.get_app()

    def answer(environ: dict[str, Any], start_response: Callable[..., object]) -> Any:
        try:
            return app(environ, start_response)
        except Exception as error:
            report(error)
            start_response("500 Internal Server Error", [], sys.exc_info())
            return []

    def handle_error(*_: object) -> None:
        if (error := sys.exc_info()[1]) and not isinstance(error, ConnectionError):  # a client may hang up
            report(error)

    server.set_app(answer)
    server.handle_error = handle_error


@click.command("serve", short_help="Offer readings, jobs and results to Prometheus.")
@click.option("--bind", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=9847, show_default=True, help="0 is any."
)
def serve_command(bind: str, port: int) -> None:
    """Offer the readings, the running jobs and the latest results to Prometheus, until stopped."""
    from prometheus_client import CollectorRegistry, start_http_server

    from accelmon.jobs.service import JobService
    from accelmon.reports.exchange.prometheus import Exporter
    from accelmon.telemetry.sampler import Sampler

    if not bind.strip():  # as from a variable that is not set; some systems take it for every address
        raise click.BadParameter("is empty. Leave it out for loopback.", param_hint="--bind")
    user_settings()
    with Sampler(_INTERVAL_S) as sampler:
        samples = iter(sampler)
        exporter = Exporter(JobService(), next(samples))
        registry = CollectorRegistry()
        registry.register(exporter)
        try:
            server, _ = start_http_server(port, bind.strip("[]"), registry)
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise AccelmonError(
                f"Cannot listen on {bind} port {port}: {why}. Choose another with --bind or --port."
            ) from error
        _spare_tracebacks(server)
        address, port = server.socket.getsockname()[:2]
        warn(f"Serving http://{f'[{address}]' if ':' in address else address}:{port}/metrics")
        if not ipaddress.ip_address(address).is_loopback:
            warn("Anyone who can reach this address can read the metrics: there is no password.")
        for sample in samples:
            exporter.sample = sample
