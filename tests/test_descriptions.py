"""Descriptions, and the endpoint's client against a server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from helpers import Heard
from skyfauna.descriptions import clues_of, descriptions_of
from skyfauna.errors import UserError
from skyfauna.settings import CaptionSettings, ClueSettings


def described(names, heard=None, learnt=(), **settings):
    return descriptions_of(names, CaptionSettings(**settings), dict(learnt), heard or Heard())


@pytest.fixture
def endpoint(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked.append((self.path, self.headers["Authorization"], body))
            content = f"About\n{body['messages'][-1]['content']}."
            self.answer(
                server.status, server.body or {"choices": [{"message": {"content": content}}]}
            )

        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"], None))
            self.answer(404, {})

        def answer(self, status, content):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("SKYFAUNA_CACHE", str(tmp_path))
    monkeypatch.setenv("SKYFAUNA_API_KEY", "not-for-logs")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status, server.body = [], 200, None
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_keywords_are_the_default_unless_the_model_learnt_sentences():
    assert described(["zebra"]) is None
    assert described(["zebra"], learnt={"zebra": "Striped"}) == ["Striped"]
    assert described(["zebra"], learnt={"zebra": "Striped"}, captions="keyword") is None


def test_the_user_comes_before_the_table():
    heard = Heard()
    said = described(["gull", "Zebras", "snark"], heard, describe=("GULL : brown, not white",))
    assert (said[0], said[2]) == ("brown, not white", "")
    assert "stripes" in said[1]
    assert "no description of snark" in heard
    with pytest.raises(UserError, match="must begin with one of the species"):
        described(["gull", "tern"], describe=("brown",))


def test_the_endpoint_is_asked_once_for_each_name_and_gets_nothing_else(endpoint):
    settings = {
        "describe_with": endpoint.url,
        "language_model": "local",
        "describe": ("tern: pale",),
    }
    for _ in range(2):
        assert described(["gull", "tern"], **settings) == ["About gull.", "pale"]
    ((path, key, body),) = endpoint.asked
    assert (path, key, body["model"]) == ("/v1/chat/completions", "Bearer not-for-logs", "local")
    assert body["messages"][-1] == {"role": "user", "content": "gull"}


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "status 401"), (302, "status 404"), (200, "did not answer as")]
)
def test_a_failure_is_explained_and_the_key_goes_nowhere_else(endpoint, status, cause):
    endpoint.status, endpoint.body = status, {"error": "bad key not-for-logs"}
    with pytest.raises(UserError, match=cause) as raised:
        described(["gull"], describe_with=endpoint.url)
    assert "not-for-logs" not in str(raised.value)
    assert not any(key for _, key, _ in endpoint.asked[1:])


@pytest.mark.parametrize(
    "url", ["file:///x", "http://me:word@localhost/v1", "http://localhost?k=1"]
)
def test_an_address_that_could_hold_a_secret_is_refused(url):
    with pytest.raises(UserError, match="no password or query"):
        CaptionSettings(describe_with=url)


def test_clues_are_read_from_a_numbered_list(endpoint):
    answer = "Here are four:\n1. **Ear notches**\n2) Tusk shape.\n- Tail hair\n\n4. Scars"
    endpoint.body = {"choices": [{"message": {"content": answer}}]}
    asking = ClueSettings(describe_with=endpoint.url)
    assert clues_of(["elephant"], asking) == {
        "elephant": ["Ear notches", "Tusk shape", "Tail hair", "Scars"]
    }
    endpoint.body = None
    with pytest.raises(UserError, match="Give yours with --clue"):
        clues_of(["zebra"], asking)
