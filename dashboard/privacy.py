"""What Streamlit's settings cannot switch off: its lookup of the machine's addresses, uploads on disk, and gzip."""

import sys

from starlette.formparsers import MultiPartParser
from streamlit import net_util
from streamlit.web.server.starlette import starlette_app


def keep_local() -> None:
    # To judge a foreign origin, Streamlit asks a site on the internet for this machine's address.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    MultiPartParser.spool_max_size = 0  # a spooled file of this size never moves to the disk
    # Within one machine, compressing a report takes far longer than sending it.
    vars(starlette_app)["GZIP_MINIMUM_SIZE"] = sys.maxsize
