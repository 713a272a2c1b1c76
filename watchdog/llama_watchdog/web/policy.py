"""The plotly.js of the installed package, and a content security policy that suits it."""

import base64
import hashlib
import importlib.util
import re
from pathlib import Path

_STYLE_SHEET = re.compile(rb'createElement\("style"\)[^`]{0,200}\.textContent=`([^`]*)`')


def plotly_file() -> Path:
    """Found without importing the package, of which nothing else is used."""
    spec = importlib.util.find_spec("plotly")
    assert spec is not None, "plotly is not installed"
    return Path(spec.origin or "").with_name("package_data") / "plotly.min.js"


def content_security_policy() -> str:
    """plotly adds an empty style sheet, which it then fills by script, and one for maps. Hashes allow just those."""
    sheets = [b"", *_STYLE_SHEET.findall(plotly_file().read_bytes())]
    hashes = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(sheet).digest()).decode()}'" for sheet in sheets)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {hashes}; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
