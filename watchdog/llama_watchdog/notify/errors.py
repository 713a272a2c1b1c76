"""Why a message was not delivered. The text is shown to the user, so it never quotes a URL."""


class DeliveryError(Exception):
    pass


class NoDesktopError(DeliveryError):
    pass
