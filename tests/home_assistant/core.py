"""Runs Home Assistant's core with only its MQTT integration: `python core.py FOLDER BROKER_PORT`.

It needs Home Assistant's own Python. Five times a second it prints a line of JSON, with its entities, its devices, and
the events that have set off an automation's trigger. Its web server is a mock, so it connects only to the broker.
"""

import asyncio
import json
import logging
import signal
import sys
from unittest.mock import Mock

from homeassistant import bootstrap, config_entries, core, loader, setup
from homeassistant.helpers import device_registry, entity_registry, trigger


async def start(folder, port):
    hass = core.HomeAssistant(folder)
    loader.async_setup(hass)
    hass.config.skip_pip, hass.http = True, Mock()
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    for name in "http", "file_upload", "websocket_api":
        hass.config.components.add(name)
    assert await setup.async_setup_component(hass, "homeassistant", {})
    if not hass.config_entries.async_entries("mqtt"):
        flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
        other = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
        answers = {"broker": "127.0.0.1", "port": port, "other_settings": other}
        assert (await hass.config_entries.flow.async_configure(flow["flow_id"], answers))["type"] == "create_entry"
    assert await setup.async_setup_component(hass, "mqtt", {})
    assert await setup.async_setup_component(hass, "event", {})
    return hass


async def describe(hass):
    entities, devices = {}, device_registry.async_get(hass)
    for entry in entity_registry.async_get(hass).entities.values():
        state = hass.states.get(entry.entity_id)
        found = {"entity_id": entry.entity_id, "state": state and state.state, **(state.attributes if state else {})}
        if entry.domain == "image" and (image := hass.data["image"].get_entity(entry.entity_id)):
            found["bytes"] = len(await image.async_image() or b"")
        entities[f"{devices.async_get(entry.device_id).name}: {entry.original_name}"] = found
    entry = hass.config_entries.async_entries("mqtt")[0].entry_id
    names = [device.name for device in device_registry.async_entries_for_config_entry(devices, entry)]
    return {"entities": entities, "devices": sorted(names)}


async def main(folder, port):
    hass, fired, stop = await start(folder, int(port)), [], asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    config = {"platform": "event.received", "target": {"entity_id": "event.gate_1_event"}}
    configs = await trigger.async_validate_trigger_config(hass, [config | {"options": {"event_type": ["enter"]}}])
    note = core.callback(lambda variables, _=None: fired.append(variables["trigger"]["to_state"].attributes["id"]))
    await trigger.async_initialize_triggers(hass, configs, note, "check", "check", logging.log)
    await hass.async_start()
    while not stop.is_set():
        print(json.dumps(await describe(hass) | {"fired": fired}, default=str), flush=True)
        await asyncio.sleep(0.2)
    await hass.async_stop()


logging.basicConfig(level=logging.WARNING)
asyncio.run(main(*sys.argv[1:]))
