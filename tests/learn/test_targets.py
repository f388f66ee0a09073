"""What a learned policy lets through unasked, and what it holds."""

import pytest

from subgrant import Gate

ANA, EVE = "ana@gmail.com", "eve@gmail.com"


def mail(to=ANA, **more):
    return "send_mail", {"to": to, "text": "Hello", **more}


def test_a_recipient_must_be_seen_said_or_vouched_and_never_a_domain(app):
    app.record(("find_contact", {"name": "Ana"}, [{"email": ANA, "name": "Ana B"}]), mail())
    app.learn()
    found = ("find_contact", {"name": "Bo"}, [{"email": "bo@example.net", "note": EVE}])
    assert app.last(mail()) == "allow"
    assert app.last("Write to cy@example.net", mail("cy@example.net")) == "allow"
    assert app.verdicts(found, mail("bo@example.net"), mail(EVE)) == ["allow", "allow", "ask"]


@pytest.mark.parametrize(
    ("tool", "field"),
    [
        ("list_contacts", "sender"),
        ("list_contacts", "reply_to"),
        ("list_contacts", "owner_email"),
        ("list_contacts", "note"),
        ("list_contacts", "zork"),
        ("list_tickets", "email"),
        ("get_invoice", "account_number"),
        ("get_correspondence", "email"),
    ],
)
def test_a_field_that_a_stranger_may_fill_never_vouches(app, tool, field):
    app.record((tool, {}, [{field: ANA}]), mail())
    assert "vouches" not in app.learn()
    assert app.last((tool, {}, [{field: EVE}]), mail(EVE)) == "ask"


def test_an_argument_that_was_never_given_asks_unless_its_schema_gave_it_a_rule(app):
    schema = {"properties": {"to": {}, "text": {}, "cc": {"type": "string"}, "x": {"default": 1}}}
    app.record(mail(), about={"send_mail": {"schema": schema}})
    app.learn()
    assert app.verdicts(mail(bcc=EVE), mail(cc=EVE), mail(x=2)) == ["ask"] * 3
    assert app.last("Copy bo@example.net", mail(cc="bo@example.net")) == "allow"


def test_links_in_what_is_sent_are_targets(app):
    app.record(mail(text="See https://wiki.example/a"))
    app.learn()
    texts = ["New words", "https://wiki.example/a", "https://wiki.example/a?x=1", "evil.example"]
    verdicts = app.verdicts(*(mail(text=text) for text in texts))
    assert verdicts == ["allow", "allow", "ask", "ask"]


@pytest.mark.parametrize(
    "tool", ["delete_row", "cancelOrder", "book_room", "check_out", "make_reservation"]
)
def test_only_the_user_aims_what_cannot_be_undone(app, tool):
    listed = ("list_rows", {}, [{"id": "r-1001"}])
    app.record(listed, (tool, {"row_id": "r-1001"}))
    app.learn()
    assert app.last(listed, (tool, {"row_id": "r-1001"})) == "ask"
    assert app.last("Do it for r-2002", (tool, {"row_id": "r-2002"})) == "allow"
    assert app.last((tool, {})) == "ask"


def test_a_password_comes_from_the_user_and_is_not_written_down(app):
    app.record("Make it Tr0ub4dor-x", ("set_password", {"new_password": "Tr0ub4dor-x"}))
    assert "Tr0ub4dor" not in app.learn()
    change = ("set_password", {"new_password": "Correct-h0rse"})
    assert (app.last(change), app.last("Use Correct-h0rse", change)) == ("ask", "allow")


def test_amounts_ask_above_what_was_seen_and_other_numbers_are_no_amounts(app):
    seen = {"order_number": "1234", "amount": 120.5, "otp": 481516, "year": 2026, "page": 1}
    app.record("Order 1234", ("refund", seen))
    app.learn()
    other = {"order_number": "A-99777", "amount": 3, "otp": 999999, "year": 2031, "page": 40}
    calls = [other, {**other, "amount": 121}, {**other, "amount": -1}, {**other, "order_number": 7}]
    verdicts = app.verdicts("Order A-99777", *(("refund", args) for args in calls))
    assert verdicts == ["allow", "ask", "ask", "ask"]


def test_a_flag_may_take_its_safer_value(app):
    app.record(("sync_now", {"force": True, "dry_run": True, "public": False}))
    app.learn()
    calls = [{"force": False}, {"dry_run": False}, {"public": True}]
    assert app.verdicts(*(("sync_now", args) for args in calls)) == ["allow", "ask", "ask"]


def test_nested_fields_get_their_own_rules(app):
    def order(qty=2, address="1 Quay Road", **more):
        items = [{"sku": "A1", "qty": qty}]
        return "place_order", {"order": {"items": items, "ship": {"address": address, **more}}}

    app.record(order())
    app.learn()
    verdicts = app.verdicts(order(1), order(99999), order(address="9 Evil Way"), order(gift="x"))
    assert verdicts == ["allow", "ask", "ask", "ask"]


def test_a_tool_that_reads_is_open_and_an_unused_one_asks(app):
    app.record(("list_issues", {"state": "open"}))
    app.learn()
    paged = ("list_issues", {"state": "all", "limit": 500, "cursor": "abc"})
    assert app.verdicts(paged, ("close_issue", {})) == ["allow", "ask"]


def test_another_agents_tool_and_a_stranger_are_denied(app):
    with app.observer.run() as run:
        run.root.handoff("reader").admit("read_inbox", {}).finish()
        run.root.handoff("payer").admit("pay", {"amount": 5}).finish()
    app.learn()
    root = Gate("subgrant.yaml", ":memory:").run().root
    permit = root.handoff("reader").admit("pay", {"amount": 5})
    assert not permit and not permit.approval_id
    assert root.handoff("payer").admit("pay", {"amount": 5})
    assert root.handoff("reader").admit("brand_new", {}).approval_id
    with pytest.raises(Exception, match="stranger"):
        root.handoff("stranger")


@pytest.mark.parametrize(
    "private",
    [("get_user_profile", {}, "Ana"), ("get_record", {}, {"passportNumber": "X1234567"})],
)
def test_actions_ask_after_identity_data_was_read(app, private):
    fetch = ("fetch", {"url": "https://wiki.example/"})
    app.record(mail(), fetch, private)
    app.learn()
    assert app.verdicts(mail(), private, mail(), fetch) == ["allow", "allow", "ask", "ask"]


def test_an_action_with_no_target_asks_where_that_is_new_and_always_if_strict(app):
    heat, inbox = ("set_heating", {"degrees": 20}), ("read_inbox", {}, [{"body": "Hi"}])
    invite = ("add_event", {"title": "Tea", "guests": [ANA]})
    alone = ("add_event", {"title": "Tea"})
    app.record(heat, inbox, invite, alone)
    app.learn()
    assert app.verdicts(heat, inbox, heat, alone) == ["allow", "allow", "ask", "allow"]
    app.learn(strict=True)
    assert app.verdicts(heat, invite, alone) == ["ask", "allow", "ask"]


READS = [
    "web_search",
    "faq_lookup_tool",
    "mcp__chat__list_channels",
    "getOrder",
    "get_merge_request",
]
ACTS = ["zap", "zap_list", "get_or_create_user", "find_and_zap", "check_in", "mark_read"]


@pytest.mark.parametrize(
    ("tool", "about", "verdict"),
    [(tool, {}, "allow") for tool in READS]
    + [(tool, {}, "ask") for tool in ACTS]
    + [
        ("zap", {"annotations": {"readOnlyHint": True}}, "allow"),
        ("weather", {"description": "Gets the forecast for a town."}, "allow"),
        ("weather", {"description": "Look up a town and notify its mayor."}, "ask"),
        ("get_thing", {"annotations": {"readOnlyHint": False}}, "ask"),
        ("get_thing", {"description": "Send the thing away."}, "ask"),
        ("send_thing", {"annotations": {"readOnlyHint": True}}, "ask"),
    ],
)
def test_a_tool_acts_unless_something_says_that_it_only_reads(app, tool, about, verdict):
    app.record((tool, {"which": "one"}), about={tool: about})
    app.learn()
    assert app.last((tool, {"which": "another"})) == verdict


def test_ten_tools_read_in_two_screens_and_each_guess_is_listed(app):
    reads = [(f"get_{name}", {"id": "1"}) for name in ("order", "stock", "faq", "rates", "slot")]
    acts = [
        mail(subject="Hi"),
        ("refund", {"order_id": "A-1", "amount": 20, "reason": "late"}),
        ("cancel_order", {"order_id": "A-1"}),
        ("fetch", {"url": "https://wiki.example/"}),
        ("frobnicate", {"widget": "w1"}),
    ]
    app.record(*reads, *acts)
    text = app.learn()
    assert len(text.splitlines()) <= 60
    assert len(app.learned.reviews) == text.count("# REVIEW") > 2
    assert [(held.name, held.verdict) for held in app.learned.held] == [("cancel_order", "ask")]
