"""The examples in the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.M | re.S)
