"""How to reach Kafka: shared by the side that publishes blocks and the side that reads them."""

import gc
import logging
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaAdminClient, errors

from phasorwatch.stream.errors import InputError

_CONNECT_TIMEOUT_MS = 8000
_ABANDON_S = 1.0
_MOST_DEAD_SOCKETS = 50


class _Attempts(logging.Handler):
    """kafka-python logs each failed attempt to connect, many times a second, and in the end raises a plain
    timeout. This keeps those lines out of the log, and remembers how far they got for the one message."""

    failures = 0
    tls_fault = ""
    signing_in = False
    """A broker has answered, and has not let the client in. Its reason cannot be waited for: kafka-python drops
    an answer that it reads together with the hang-up after it."""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if found := re.search(r"certificate verify failed[^(]*", text):
            self.tls_fault = found[0].strip()
        self.signing_in = "Broker version identified" in text or (self.signing_in and not text.endswith(": Connected"))
        if text.startswith("Connection failed"):
            self.failures += 1
            if self.failures % _MOST_DEAD_SOCKETS == 0:
                gc.collect()  # the client leaves their sockets to the collector, which an idle process never runs


_attempts = _Attempts()
logging.getLogger("kafka").addHandler(_attempts)
logging.getLogger("kafka").propagate = False
logging.getLogger("kafka.net.connection").setLevel(logging.INFO)


def check_name(what: str, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
        raise InputError(f"the {what} {name!r} may have only letters, digits, dots, dashes and underscores")


def abandon(producer: Any) -> None:
    """Closes it without waiting. Its own close() gives up at the first unsent record, and leaves it sending."""
    producer._sender.force_close()
    with suppress(errors.KafkaError):
        producer.close(timeout=_ABANDON_S)


@dataclass(frozen=True)
class Broker:
    hosts: str
    topic: str
    partitions: int
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    sasl_mechanism: str = "SCRAM-SHA-512"
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not all(
            re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?", host.strip()) for host in self.hosts.split(",")
        ):
            raise InputError("--kafka takes HOST:PORT, or several with commas between")
        check_name("topic", self.topic)
        if self.user and not self.password:
            raise InputError("a Kafka user needs PHASORWATCH_KAFKA_PASSWORD or --kafka-password-file")

    def client_settings(self) -> dict[str, Any]:
        secure = self.tls or bool(self.ca_file or self.cert_file)
        settings: dict[str, Any] = {
            "bootstrap_servers": [host.strip() for host in self.hosts.split(",")],
            "bootstrap_timeout_ms": _CONNECT_TIMEOUT_MS,
            "reconnect_backoff_max_ms": 2000,
            "security_protocol": "SASL_" * bool(self.user) + ("SSL" if secure else "PLAINTEXT"),
        }
        if secure:
            try:
                settings["ssl_context"] = context = ssl.create_default_context(cafile=self.ca_file)
                if self.cert_file:
                    context.load_cert_chain(self.cert_file, self.key_file)
            except OSError as error:
                files = ", ".join(filter(None, (self.ca_file, self.cert_file, self.key_file)))
                raise InputError(f"cannot load the TLS files {files}: {error.strerror or error}") from error
        if self.user:
            settings |= {
                "sasl_mechanism": self.sasl_mechanism,
                "sasl_plain_username": self.user,
                "sasl_plain_password": self.password,
            }
        return settings

    def ensure_topic(self, topic: str, partitions: int, configs: Mapping[str, str] | None = None) -> tuple[int, str]:
        """Creates it if it is absent. Returns its number of partitions, and an id that a new topic of the same name
        would not have."""
        with self.reaching():
            admin = KafkaAdminClient(**self.client_settings())
            try:
                if topic not in admin.list_topics():
                    wanted = {topic: {"num_partitions": partitions, "configs": dict(configs or {})}}
                    with suppress(errors.TopicAlreadyExistsError):  # another process was quicker
                        admin.create_topics(wanted)
                admin.wait_for_topics([topic], timeout_ms=30_000)
                (described,) = admin.describe_topics([topic])
                return len(described["partitions"]), str(described.get("topic_id"))
            finally:
                admin.close()

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns a failure to connect into one message, which never holds the password."""
        _attempts.tls_fault, _attempts.signing_in = "", False
        try:
            yield
        except errors.KafkaError as error:
            if self.user and (_attempts.signing_in or "auth" in type(error).__name__.lower()):
                raise InputError(
                    f"Kafka at {self.hosts} refused user {self.user!r}: check the password, its rights, and that the "
                    f"listener takes {self.sasl_mechanism}"
                ) from None
            hint = "is it running, and are its TLS and SASL settings the same as these?"
            cause = _attempts.tls_fault or str(error)
            cause = cause.replace(self.password, "…") if self.password else cause
            raise InputError(f"cannot use Kafka at {self.hosts} ({cause}): {hint}") from None
