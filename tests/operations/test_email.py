"""Email from the notification block that `churn serve` saves, to a mail server on loopback."""

import pytest
from prefect.blocks.abstract import NotificationError

from churn.operations.channels import alert_channels
from churn.settings.tables import AlertSettings
from churn_flows.serving.alerts import SmtpEmail
from operations.inbox import Inbox, Login

PASSWORD = "p@ss word/&=7"


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    with Inbox(tmp_path) as receiving:
        monkeypatch.setenv("CHURN_ALERT_SMTP_PASSWORD", PASSWORD)
        monkeypatch.setenv("SSL_CERT_FILE", str(receiving.certificate))
        yield receiving


def send(inbox, **keys):
    mail = {"email_to": ["ops@localhost.test"], "email_from": "churn@localhost.test"}
    smtp = {"smtp_host": "127.0.0.1", "smtp_port": inbox.smtp_port, "smtp_user": "churn"}
    url = alert_channels(AlertSettings(**mail, **smtp, **keys))["email"]
    block = SmtpEmail(url=url)
    with block.raise_on_failure():
        block.notify("The night failed.", "churn: failed")


@pytest.mark.parametrize(("keys", "encrypted"), [({}, True), ({"smtp_security": "none"}, False)])
def test_email_is_encrypted_before_the_login_unless_that_is_turned_off(inbox, keys, encrypted):
    send(inbox, **keys)
    assert inbox.logins == [Login("churn", PASSWORD, encrypted)]
    [(_, text)] = inbox.messages
    assert text.splitlines() == ["churn: failed", "The night failed."]


def test_a_server_that_offers_no_encryption_gets_no_password(inbox):
    inbox.offers_starttls = False
    with pytest.raises(NotificationError):
        send(inbox)
    assert inbox.logins == inbox.messages == []


def test_a_server_with_an_unknown_certificate_gets_no_password(inbox, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(NotificationError):
        send(inbox)
    assert inbox.logins == inbox.messages == []
