"""Built-in staff accounts: sign-in links, sessions and `chatapp staff`."""

from chatapp.desk import accounts
from chatapp.desk.presence import is_staff_online
from tests.support.app import on_both_databases

INBOX_PATH = "/chat/staff/"
NAVIGATION_HEADERS = {
    "Sec-Fetch-Site": "cross-site",
    "Sec-Fetch-Dest": "document",
    "Sec-Fetch-User": "?1",
}


def create_sign_in_link(harness, email="Ada.Byron@shop.example", *options):
    settings = {"CHAT_PUBLIC_URL": "http://localhost/chat/"}
    return harness.run_cli("staff", "add", email, *options, **settings).stdout.strip()


def sign_in(harness, *arguments):
    """Return a test client with a new staff session. `arguments` go to `create_sign_in_link`."""
    http, link = harness.app.test_client(), create_sign_in_link(harness, *arguments)
    assert http.get(link, headers=NAVIGATION_HEADERS).status_code == 303
    return http


def get_inbox_statuses(*clients):
    return [http.get(INBOX_PATH).status_code for http in clients]


@on_both_databases
def test_sign_in_link_survives_preview_and_works_once(harness):
    link = create_sign_in_link(harness)
    previewer, recipient, other = (harness.app.test_client() for _ in range(3))
    assert "Sign in" in previewer.get(link).text
    assert previewer.get(INBOX_PATH).status_code == 403

    cookie = recipient.post(link, headers={"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]
    assert {"HttpOnly", "Secure", "SameSite=Lax", "Path=/chat/staff/"} <= set(cookie.split("; "))
    assert ">Ada<" in recipient.get(INBOX_PATH).text
    assert other.post(link).status_code == 403
    assert recipient.get(link).location == INBOX_PATH


def test_sign_in_token_is_not_a_session_token(harness):
    http = harness.app.test_client()
    http.set_cookie("chat_staff", create_sign_in_link(harness).rpartition("/")[2])
    assert http.get(INBOX_PATH).status_code == 403


def test_new_sign_in_link_revokes_previous_link(harness):
    previous_link, _ = create_sign_in_link(harness), create_sign_in_link(harness)
    assert harness.app.test_client().post(previous_link).status_code == 403


def test_sign_in_link_expires(harness, monkeypatch):
    monkeypatch.setattr(accounts, "LINK_TTL_SECONDS", -1)
    assert "no longer works" in harness.app.test_client().post(create_sign_in_link(harness)).text


def test_sign_in_link_returns_404_with_host_login(staff_harness):
    link = create_sign_in_link(staff_harness)
    assert staff_harness.app.test_client().post(link).status_code == 404


def test_sign_out_revokes_session_on_server(harness):
    http = sign_in(harness)
    session_token = http.get_cookie("chat_staff", path=INBOX_PATH).value
    assert "signed out" in http.post("/chat/staff/sign-out").text
    http.set_cookie("chat_staff", session_token)
    assert http.get(INBOX_PATH).status_code == 403


def test_staff_list_prints_each_account_once(harness):
    create_sign_in_link(harness)
    create_sign_in_link(harness, "bo@shop.example", "--name", "Bo B")
    create_sign_in_link(harness)
    expected = "ada.byron@shop.example  Ada\nbo@shop.example  Bo B\n"
    assert harness.run_cli("staff", "list").stdout == expected


def test_staff_remove_revokes_only_that_accounts_sessions_and_links(harness):
    ada_clients = [sign_in(harness), sign_in(harness)]
    bo_client = sign_in(harness, "bo@shop.example")
    unused_link = create_sign_in_link(harness)
    assert get_inbox_statuses(*ada_clients) == [200, 200]
    with harness.database.read() as db:
        assert is_staff_online(db)

    harness.run_cli("staff", "remove", "ADA.BYRON@shop.example")
    with harness.database.read() as db:
        assert not is_staff_online(db)
    assert ada_clients[0].post(unused_link).status_code == 403
    create_sign_in_link(harness)  # Recreating the account must not restore its sessions.
    assert get_inbox_statuses(*ada_clients, bo_client) == [403, 403, 200]
    assert "removed ada.byron@shop.example" in bo_client.get("/chat/staff/activity").text


def test_staff_remove_ends_open_stream(harness):
    http, conversation_id = sign_in(harness, "kim@shop.example"), harness.seed_conversation("Hello")
    headers = {"Chat-Seen": f"x.{conversation_id}.0"}
    chunks = http.get(f"/chat/staff/c/{conversation_id}/news", headers=headers).iter_encoded()
    assert b"Hello" in next(chunks)
    harness.run_cli("staff", "remove", "kim@shop.example")
    harness.store_rating(conversation_id, False, "Later words")
    assert b"Later words" not in b"".join(chunks)


def test_staff_remove_rejects_unknown_email(harness):
    result = harness.run_cli("staff", "remove", "cy@shop.example", exit_code=1)
    assert "not a member" in result.output


def test_staff_add_rejects_invalid_email(harness):
    assert "whole address" in harness.run_cli("staff", "add", "cy", exit_code=2).output


def test_staff_add_creates_missing_database(harness, create_harness, tmp_path):
    url = f"sqlite:///{tmp_path}/new/chat.db"
    result = harness.run_cli("staff", "add", "ada@shop.example", CHAT_DATABASE_URL=url)
    assert "new database" in result.stderr
    http = create_harness(CHAT_DATABASE_URL=url).app.test_client()
    assert http.post(result.stdout.strip()).status_code == 303
