"""The bridge's loop."""

import logging
import os
import secrets
from typing import NoReturn

from common.process.clock import running_time
from framebus import Frame
from framebus.messages import Message, check_channel
from framebus_tools.services.bridge.broker import Broker
from framebus_tools.services.bridge.core import Bridge
from framebus_tools.services.bridge.snapshots import LatestSnapshots
from framebus_tools.services.listening import checked, messages_for, subscribed
from framebus_tools.settings import BridgeSettings, ListenSettings
from framebus_tools.site.watching import RuleWatcher

log = logging.getLogger(__name__)

_EXCHANGE_SECONDS, _EXCHANGES_PER_TICK = 0.025, 10


def serve(listen: ListenSettings, settings: BridgeSettings) -> NoReturn:
    bridge = Bridge(secrets.token_hex(6), settings)
    exists = bool(settings.config and os.path.isfile(settings.config))
    site = RuleWatcher(settings.config, {}, must_be_sound=not exists)  # a bad edit must not keep us down
    bridge.site.set_cameras(site.rules.channels, running_time())
    broker = Broker(settings, bridge)
    snapshots = LatestSnapshots(settings.snapshots) if settings.home_assistant and settings.snapshots else None
    topics = ["status", "event", "count"] + ([] if settings.no_detections else ["det"])
    with subscribed(listen, topics) as subscriber:
        while True:
            for _ in range(_EXCHANGES_PER_TICK):
                for message in filter(_is_valid, messages_for(subscriber, _EXCHANGE_SECONDS)):
                    bridge.note(message, running_time())
                    if snapshots:
                        snapshots.note(message)
                broker.exchange()
            for channel, jpeg in snapshots.read() if snapshots else ():
                bridge.note_snapshot(channel, jpeg)
            if site.has_changed():
                site.reread()
                bridge.site.set_cameras(site.rules.channels, running_time())
            bridge.tick(running_time())


def _is_valid(message: Message) -> bool:
    """A frame is passed on as it is, so only its channel is checked."""
    try:
        if isinstance(message, Frame):
            check_channel(message.channel)
        else:
            checked(message)
    except (TypeError, ValueError) as error:
        log.warning("a message is left out: %s", error)
        return False
    return True
