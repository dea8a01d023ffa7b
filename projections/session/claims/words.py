"""A first look at a text, which spares most replies the reading of their sentences."""

import re

MAY_CLAIM = re.compile(
    r"pass|green|clean|succe|compil|build|built|\bok\b|error|fail|issue|warning|problem|violation"
    r"|finding|accept|through|silent|quiet|satisf|complain|nothing|offens|diagnos|valid|work"
    r"|check|happy|\bfine|\bgood|\bexit|[✅✓✔☑🟢]|\[x\]"
)
