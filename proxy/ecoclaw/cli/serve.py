import asyncio
import gc
import logging
import signal
import sys
from contextlib import suppress

from ecoclaw.cli.flags import with_settings
from ecoclaw.settings import Settings


@with_settings()
def serve(settings: Settings) -> None:
    """Run the proxy."""
    logging.basicConfig(format="ecoclaw: %(message)s")
    if sys.platform == "win32":
        asyncio.run(_serve(settings))
    else:
        import uvloop

        uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    from ecoclaw.server import serving

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows has Ctrl-C alone
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(settings) as proxy:
        gc.freeze()  # what was loaded at start-up need never be traced again
        print(
            f"ecoclaw is forwarding to {proxy.handler.upstream.name}"
            f" (mode {settings.mode}, estimator {settings.estimator}).\n"
            f"Prompts are stored in {proxy.engine.store.location}"
            f" for {settings.retention_days:g} idle days; `ecoclaw purge` deletes them.\n\n"
            f"    export OPENAI_BASE_URL={proxy.url}\n",
            flush=True,
        )
        await stop.wait()
