"""Desktop notifications: D-Bus on Linux, and apprise's own targets elsewhere."""

import html
import os
import sys
from pathlib import Path

from llama_watchdog.notify import services
from llama_watchdog.notify.errors import DeliveryError, NoDesktopError
from llama_watchdog.store.outbox import Message

_SERVICE = "org.freedesktop.Notifications"
_URGENCY = {"info": 0, "warning": 1, "critical": 2}
_TIMEOUT = 10.0


class Desktop:
    def __init__(self) -> None:
        self._bubbles: dict[str, int] = {}  # by topic, so that an alert's end replaces its start

    def send(self, message: Message) -> None:
        if sys.platform == "linux":
            bubble = _show(message, self._bubbles.pop(message.topic, 0))
            if not message.resolved:
                self._bubbles[message.topic] = bubble
            return
        url = "windows://" if sys.platform == "win32" else "macosx://"
        if services.url_problems([url]) != [None]:
            raise NoDesktopError(f"it needs {'pywin32' if sys.platform == 'win32' else 'terminal-notifier'}")
        services.send(url, message)


def _bus_address() -> str:
    if address := os.environ.get("DBUS_SESSION_BUS_ADDRESS"):
        return address
    runtime_dir = os.environ.get("XDG_RUNTIME_DIR")
    if runtime_dir and (Path(runtime_dir) / "bus").exists():
        return f"unix:path={runtime_dir}/bus"
    raise NoDesktopError("there is no desktop session")


def _show(message: Message, replaces: int) -> int:
    address = _bus_address()
    # Imported here, so that a machine without a desktop never pays for it.
    from jeepney import DBusAddress, MessageType, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    hints = {"urgency": ("y", 0 if message.resolved else _URGENCY[message.severity])}
    body = html.escape(message.body, quote=False)  # the body is markup; the title is not
    call = new_method_call(
        DBusAddress("/org/freedesktop/Notifications", bus_name=_SERVICE, interface=_SERVICE),
        "Notify",
        "susssasa{sv}i",
        ("llama-watchdog", replaces, "", message.title, body, [], hints, -1),
    )
    try:
        with open_dbus_connection(bus=address) as connection:
            reply = connection.send_and_get_reply(call, timeout=_TIMEOUT)
    except TimeoutError:
        raise DeliveryError("the desktop does not answer") from None
    except (OSError, ValueError, RuntimeError):
        raise NoDesktopError("the desktop session cannot be reached") from None
    if reply.header.message_type == MessageType.error:
        raise NoDesktopError("the desktop session has no notification service")
    return int(reply.body[0])
