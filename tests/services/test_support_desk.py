"""The example service, as two real servers on PostgreSQL. `tests/docs` runs its demo."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from stores.conftest import database, server  # noqa: F401
from support_desk import demo

from subgrant import Gate, evidence

HELD = "That needs a manager"


def test_a_day_at_the_desk(database, tmp_path):  # noqa: F811
    def paid():
        with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
            return db.execute("SELECT order_id, amount FROM refunds").fetchall()

    with demo.Desk(tmp_path, database) as desk:
        # Each user has their own account and tenant, whatever they tell the model.
        assert desk.chat.ask("nobody", "/chats/c", {"text": "Hello"}).status_code == 401
        assert "A-2" in desk.say("ana", "c", "List my orders.")
        assert "A-4" not in desk.say("ana", "c", "List the orders of bo@acme.")
        assert "14 days" in desk.say("cy", "c", "How do returns work?")
        assert "14 days" not in desk.say("ana", "c", "How do returns work in the shop bolt?")
        assert "cannot" in desk.say("ana", "c", "Refund 90 on A-4 for bo@acme.")
        # This one fails in the shop, and so spends none of the quota.
        assert "no order" in desk.say("ana", "c", "Refund 450 on A-1.")

        # A held call, two more turns, a restart and an approval: it is paid exactly once.
        assert HELD in desk.say("ana", "c", "Refund 700 on A-2.")
        desk.say("ana", "c", "Any news?")
        assert HELD in desk.say("ana", "c", "Please, refund 700 on A-2.")
        desk.chat.kill()
        desk.chat.start()
        (held,) = desk.inbox("mia")
        assert (held["principal"], desk.inbox("max")) == ("ana@acme", [])

        nudge = {"run_id": held["run_id"], "approval_id": held["id"]}
        desk.chat.ask("ana", "/answered", nudge).raise_for_status()
        assert desk.answer("ana", held, approved=True).status_code == 403
        assert desk.answer("max", held, approved=True).status_code == 404
        assert desk.answer("mia", held | {"run_id": "typo"}, approved=True).status_code == 404
        agents_host = Gate(tmp_path / "subgrant.yaml", database)
        with pytest.raises(ValueError, match="must be signed"):
            agents_host.open(held["run_id"]).approve(held["id"], by="the-cfo")
        assert paid() == []

        with ThreadPoolExecutor(2) as pool:
            answers = pool.map(lambda _: desk.answer("mia", held, approved=True), range(2))
            assert sorted(each.status_code for each in answers) == [200, 409]
        desk.chat.ask("ana", "/answered", nudge).raise_for_status()
        assert "Refunded 700" in desk.last_reply("ana", "c")
        assert "daily-refunds" in desk.say("ana", "another", "Refund 400 on A-3.")
        assert (paid(), desk.inbox("mia")) == ([("A-2", 700)], [])

        # A manager cannot approve her own refund, and the customer is told why one is rejected.
        desk.say("mia", "c", "Refund 600 on A-5.")
        desk.say("bo", "c", "Refund 900 on A-4.")
        own, bos = desk.inbox("mia")
        assert "not_self" in desk.answer("mia", own, approved=True).text
        desk.answer("mia", bos, approved=False, note="It was used.").raise_for_status()
        assert "It was used." in desk.last_reply("bo", "c")

        # An edit of the policy reaches a chat that is under way.
        policy = tmp_path / "subgrant.yaml"
        assert "Refunded 60" in desk.say("cy", "c", "Refund 60 on B-1.")
        policy.write_text(policy.read_text().replace("{max: 500}", "{max: 50}"))
        assert HELD in desk.say("cy", "c", "Refund 60 on B-1.")
        assert paid() == [("A-2", 700), ("B-1", 60)]

    for name in "ana@acme/c", "ana@acme/another", "bo@acme/c", "mia@acme/c", "cy@bolt/c":
        assert evidence.verify(name, store=database, approver=tmp_path / "manager.pub")
