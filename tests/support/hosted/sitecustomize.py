"""With this folder on PYTHONPATH, whatever apprise would send to a hosted service goes to $STAND_IN_URL."""

import os
import re
import sys

if "llama_watchdog.notify.apprise_child" in sys.orig_argv:
    import requests

    real_request = requests.Session.request

    def request(self, method, url, **options):
        return real_request(self, method, re.sub(r"^\w+://", os.environ["STAND_IN_URL"] + "/", url), **options)

    requests.Session.request = request
