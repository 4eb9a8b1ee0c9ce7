"""The address of a live C37.118 stream."""

from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from phasorwatch.stream.errors import InputError

_DEFAULT_PORTS = {"tcp": 4712, "udp": 4713}


@dataclass(frozen=True)
class Address:
    text: str
    scheme: str
    host: str
    port: int
    idcode: int | None
    listens: bool
    """The device sends to us unasked."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        """
        >>> address = Address.parse("tcp://pdc.example:4712?id=7")
        >>> address.port, address.idcode, Address.parse("udp://@127.0.0.1").listens
        (4712, 7, True)
        """
        try:
            url = urlsplit(text)
            query = parse_qs(url.query.lower(), strict_parsing=bool(url.query))
            stated = query.pop("id", query.pop("idcode", [url.path.strip("/")]))[0]
            idcode, listens = int(stated) if stated else None, url.username is not None
            default_port = _DEFAULT_PORTS[url.scheme]
            host = (url.hostname or "").encode("idna").decode()  # as the socket would, failing on "a..b"
            if host and not query and 0 <= (idcode or 0) <= 0xFFFF and (url.scheme == "udp" or not listens):
                return cls(text, url.scheme, host, url.port or default_port, idcode, listens)
        except (KeyError, ValueError):
            pass
        raise InputError(
            f"cannot read the address {text!r}: the protocol is IEEE C37.118, as tcp://HOST:PORT?id=N or "
            "udp://HOST:PORT?id=N, or udp://@HOST:PORT to listen"
        )
