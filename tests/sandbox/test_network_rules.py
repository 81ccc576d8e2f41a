import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.gateway.proxy import parse_request_head
from nonet.sandbox.network_rules import (
    Access,
    Destination,
    decide_access,
    find_endpoints,
    is_public_address,
    parse_destination,
)


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 127.8.9.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1
    255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1
    64:ff9b::a9fe:a9fe 2002:7f00:1::""".split(),
)
def test_special_address_is_not_public(address):
    assert not is_public_address(address)


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_global_address_is_public(address):
    assert is_public_address(address)


@pytest.mark.parametrize(
    ("authority", "listed", "approved", "expected"),
    [
        ("API.shop.io.:443", "api.shop.io", "", Access.ANY_ADDRESS),
        ("api.shop.io:80", "*.shop.io", "", Access.ANY_ADDRESS),
        ("shop.io:443", "*.shop.io", "", Access.ASK),
        ("notshop.io:443", "*.shop.io", "", Access.ASK),
        ("api.shop.io:22", "api.shop.io", "", Access.ASK),
        ("api.shop.io:443", "", "api.shop.io", Access.PUBLIC_ADDRESS),
        ("api.shop.io:443", "*", "", Access.PUBLIC_ADDRESS),
        ("10.0.0.1:443", "*", "10.0.0.1", Access.REFUSED),
        ("localhost:5432", "", "", Access.REFUSED),
        ("app.localhost:80", "", "", Access.REFUSED),
        ("[::1]:5432", "localhost:5432", "", Access.ANY_ADDRESS),
        ("127.0.0.1:5433", "localhost:5432", "", Access.REFUSED),
    ],
)
def test_access_depends_on_who_allowed_the_destination(authority, listed, approved, expected):
    rules = (list(map(parse_destination, text.split())) for text in (listed, approved))

    assert decide_access(parse_destination(authority), *rules) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('base_url = "http://127.0.0.1:8080/v1"', ["127.0.0.1:8080"]),
        ('{"a":{"baseURL":"https://one.io"},"b":{"baseURL":"https://two.io"}}', ["one.io", "two.io"]),
        ("ANTHROPIC_BASE_URL=https://user:key@llm.shop.io/", ["llm.shop.io"]),
        ("openai-api-base: http://localhost:11434", ["localhost:11434"]),
        ('# base_url = "https://old.io"', []),
        ('"JIRA_BASE_URL": "https://jira.shop.io", "OTEL_ENDPOINT": "http://localhost:4318"', []),
    ],
)
def test_only_model_endpoints_are_found_in_settings(text, expected):
    assert list(map(str, find_endpoints(text))) == expected


def test_plain_request_is_sent_to_its_own_host_without_proxy_headers():
    head = (
        b"GET http://a.io:81?x HTTP/1.1\r\nHost: b.io\r\nProxy-Connection: keep-alive\r\nAccept: */*\r\n\r\n"
    )

    assert parse_request_head(head) == (
        Destination("a.io", 81),
        b"GET /?x HTTP/1.1\r\nHost: a.io:81\r\nConnection: close\r\nAccept: */*\r\n\r\n",
    )


_FRAGMENTS = st.sampled_from(
    [b"a.io", b":", b"443", b"99999", b"[", b"]", b"@", b"/", b"\x1b", b"\n", b" ", b"*"]
)


@settings(max_examples=300)
@given(
    st.sampled_from([b"CONNECT ", b"GET http://"]), st.lists(_FRAGMENTS | st.binary(max_size=3), max_size=5)
)
def test_any_request_is_rejected_or_has_a_printable_destination(method, fragments):
    if request := parse_request_head(method + b"".join(fragments) + b" HTTP/1.1\r\n\r\n"):
        assert request[0].host.isascii() and request[0].host.isprintable()
        assert 0 < request[0].port < 65536
