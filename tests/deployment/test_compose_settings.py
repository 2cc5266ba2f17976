"""What Compose makes of a user's `.env`. These need no engine."""

import re
import shutil

import click
import pytest

from framebus_tools.cli.command import framebus
from tests.support.docker import MANUAL, call, documented
from tests.support.media import ROOT
from tests.support.processes import program

SERVICES = ["track", "view", "bridge", "record", "replay"]
WIRING = {"from_", "publish", "http", "config", "output_dir", "wait_for_subscriber"}
ONLY_AS_FLAGS = {"record": {"keep_days", "previews"}, "track": {"camera"}, "view": {"shard"}}


def options_of(command):
    return [option for option in framebus.commands[command].params if isinstance(option, click.Option)]


def seen_by(service, monkeypatch):
    """The options as `framebus` reads them from a container's command and environment."""
    name, *words = service["command"]
    with monkeypatch.context() as patch:
        for variable, value in service["environment"].items():
            patch.setenv(variable, (value or "").replace("$$", "$"))  # `config` escapes what it prints
        return framebus.commands[name].make_context(name, words, resilient_parsing=True).params


def example_for(option):
    """Some text that is not the default, and what it means."""
    text = option.type.choices[-1] if isinstance(option.type, click.Choice) else "1"
    value = option.type.convert(text, option, None)
    return text, (value,) if option.multiple else value


def test_a_variable_reaches_the_services_that_have_its_option_and_no_other(compose, monkeypatch):
    everything = {option.envvar: "1" for name in framebus.commands for option in options_of(name)}
    everything |= {option.envvar: example_for(option)[0] for name in SERVICES for option in options_of(name)}
    compose.set("COMPOSE_PROFILES=*", *(f"{variable}={text}" for variable, text in everything.items()))
    services = compose.services()
    common = set(services["subscriber"]["environment"])
    assert common == {f"FRAMEBUS_{name}" for name in ("SECRET_KEY", "SERVER_KEY", "ALLOWED_KEYS", "LOG_FORMAT")}
    assert all(set(services[name]["environment"]) <= common for name in ("node", "decoder", "check"))
    assert seen_by(services["node"], monkeypatch)["log_format"] == "json"
    for name in SERVICES:
        options = [each for each in options_of(name) if each.name not in WIRING | ONLY_AS_FLAGS.get(name, set())]
        assert set(services[name]["environment"]) == common | {option.envvar for option in options}, name
        seen = seen_by(services[name], monkeypatch)
        assert {each.name: seen[each.name] for each in options} == {each.name: example_for(each)[1] for each in options}


def test_every_option_can_be_given_to_one_service_as_a_flag(compose, monkeypatch):
    compose.set("COMPOSE_PROFILES=*")
    for name in SERVICES:
        flags = (each.opts[-1] + ("" if each.is_flag else f" {example_for(each)[0]}") for each in options_of(name))
        compose.set(f"{name.upper()}_OPTIONS={' '.join(flags)}")
    services = compose.services()
    for name in SERVICES:
        seen, options = seen_by(services[name], monkeypatch), options_of(name)
        assert {each.name: seen[each.name] for each in options} == {each.name: example_for(each)[1] for each in options}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_manuals_settings_arrive_however_they_are_saved(compose, monkeypatch, encoding, newline):
    (compose.folder / ".env").write_text(documented("BRIDGE_OPTIONS"), encoding, newline=newline)
    secrets = "GATE_PASSWORD='é$x #2'\nFRAMEBUS_LOG_FORMAT=json\n"
    (compose.folder / "secrets.env").write_text(secrets, encoding, newline=newline)
    services = compose.services()
    track, view, bridge, record = (seen_by(services[name], monkeypatch) for name in SERVICES[:4])
    assert (bridge["mqtt_password"], bridge["channel"], bridge["no_detections"]) == ("pa$$word #1", ("gate",), True)
    assert (track["keep_days"], track["channel"], record["keep_days"], record["keep_mb"]) == (90, (), 7, 1000)
    assert track["state"] == view["state"] == "/var/lib/framebus/totals"
    assert track["snapshots"] == view["snapshots"] == bridge["snapshots"] == "/var/lib/framebus/snapshots"
    assert services["node"]["environment"]["GATE_PASSWORD"] == "é$$x #2"
    assert seen_by(services["node"], monkeypatch)["log_format"] == "json"
    for secret, owner in ("word #1", "bridge"), ("x #2", "node"), ("/etc/passwords", "node"):
        assert [name for name, service in services.items() if secret in str(service)] == [owner]


@pytest.mark.parametrize(
    ("settings", "endpoints"),
    [
        ("COMPOSE_PROFILES=bridge", "tcp://node:5555"),
        ("COMPOSE_PROFILES=bridge, track", "tcp://track:5556"),
        ("COMPOSE_PROFILES=*", "tcp://track:5556"),
        ("COMPOSE_PROFILES=track,bridge\nLISTEN_TO=tcp://a:1 tcp://[::1]:2", "tcp://a:1 tcp://[::1]:2"),
    ],
)
def test_the_bridge_listens_to_the_tracker_if_there_is_one(compose, tmp_path, settings, endpoints):
    compose.set(settings)
    bridge = compose.services()["bridge"]
    (tmp_path / "framebus").symlink_to(shutil.which("echo"))
    words = (word.replace("$$", "$") for word in bridge["entrypoint"] + bridge["command"])
    assert call(*words, env={"PATH": f"{tmp_path}:/bin"}) == f"bridge -c /etc/framebus/site.yaml {endpoints}\n"


@pytest.mark.parametrize(
    ("endpoint", "viewed", "history", "reported"),
    [
        ("", "tcp://node:5555 tcp://track:5556", "/var/lib/framebus/totals", "/var/lib/framebus/totals"),
        ("tcp://a:1", "tcp://node:5555 tcp://a:1", "/var/lib/framebus/totals", "/var/lib/framebus/totals"),
        ("nats://a,b:4223", "nats://a,b:4223", "", "nats://a,b:4223"),
        ("tls://[::1]", "tls://[::1]", "", "tls://[::1]"),
    ],
)
def test_the_view_and_report_read_a_cluster_in_place_of_this_node(
    compose, tmp_path, endpoint, viewed, history, reported
):
    compose.set("COMPOSE_PROFILES=*", f"LISTEN_TO={endpoint}", "FRAMEBUS_NATS_TOKEN=t")
    services = compose.services()
    (tmp_path / "framebus").write_text('#!/bin/sh\necho "$@"; echo "$FRAMEBUS_STATE"; echo "$FRAMEBUS_NATS_TOKEN"')
    (tmp_path / "framebus").chmod(0o755)

    def run(service, *command):
        words = (word.replace("$$", "$") for word in (*service["entrypoint"], *command))
        env = {name: value for name, value in service["environment"].items() if value}
        return call(*words, env=env | {"PATH": f"{tmp_path}:/bin"}).splitlines()

    view = f"view --http 0.0.0.0:8555 -c /etc/framebus/site.yaml {viewed}"
    assert run(services["view"], *services["view"]["command"]) == [view, history, "t"]
    assert run(services["report"], "--by", "day") == [f"report {reported} --by day", "", "t"]


def test_all_of_cluster_yaml_can_use_another_nats(compose, monkeypatch):
    login = {option.envvar for option in options_of("report") if option.name.startswith("nats_")}
    compose.set(documented("COMPOSE_FILE=cluster.yaml"), documented("LOCAL_NATS"), "COMPOSE_PROFILES=tools")
    services = compose.services()
    assert (services.pop("nats")["scale"], services["host"]["scale"]) == (0, 1)
    assert services.keys() == {"host", "view", "status", "report"}
    for name, service in services.items():
        assert login <= service["environment"].keys()
        seen = seen_by(service | {"command": service["command"] or service["entrypoint"][1:]}, monkeypatch)
        assert "nats://nats.example" in (seen.get("cluster"), *seen.get("from_", ()), seen.get("state")), name
        assert (seen["nats_user"], seen["nats_password"]) == ("framebus", "pa$$word #2")
    assert [name for name, service in services.items() if "/etc/passwords" in str(service)] == ["host"]


def test_the_site_may_be_in_another_folder(compose, tmp_path):
    compose.set("COMPOSE_PROFILES=*", f"SITE_DIR={tmp_path}/my site")
    mounts = [mount for service in compose.services().values() for mount in service.get("volumes", ())]
    assert {mount["source"] for mount in mounts if mount["target"] == "/etc/framebus"} == {f"{tmp_path}/my site"}


def test_the_manuals_lines_give_the_node_the_decoders_and_check_a_gpu(compose):
    def services(variant):
        row = re.search(rf"^\| {variant} \|.*", MANUAL, re.MULTILINE)[0]
        compose.set("COMPOSE_PROFILES=*", *re.findall(r"`(\w+=.*?)`", row))
        merged = compose.services()
        assert {merged[name]["image"] for name in merged.keys() - {"track"}} == {f"framebus:{variant.lower()}"}
        assert all(each["build"] == merged["node"]["build"] for each in (merged["check"], merged["report"]))
        return [merged[name] for name in ("node", "decoder", "check")]

    for service in services("Intel"):
        assert (service["group_add"], "/dev/dri" in str(service["devices"])) == (["992"], True)
    for service in services("NVIDIA"):
        assert service["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"


def test_no_documented_command_has_a_setting_that_the_next_up_would_undo():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("compose/*.yaml")]
    commands = re.findall(r"[^`\n]*docker compose[^`\n]*", "\n".join(page.read_text() for page in pages))
    assert commands
    assert [each for each in commands if re.search(r"\w=|--scale|--profile|compose -f|up( -\S+)* [a-z]", each)] == []


def test_git_leaves_secrets_out(compose, tmp_path):
    shutil.copy(ROOT / ".gitignore", tmp_path)
    for name in (".env", "secrets.env", "secrets/passwords/gate", "secrets/gate", "site/secrets/gate"):
        (compose.folder / name).parent.mkdir(exist_ok=True)
        (compose.folder / name).write_text("hunter2")
    call(program("git"), "init", cwd=tmp_path)
    added = call("git", "ls-files", "--others", "--exclude-standard", "compose", cwd=tmp_path).split()
    assert "compose/secrets/passwords/.gitignore" in added  # or Docker would make the folder, as root's
    assert [name for name in added if "hunter2" in (tmp_path / name).read_text()] == []
