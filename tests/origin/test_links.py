"""`links`: each way to write a link is found, and ordinary prose is left alone."""

import contextlib

import pytest

import subgrant

SAID = "Share https://docs.example.com/plan and www.example.org with the team"

HARMLESS = [
    "",
    "No link here. Really.",
    "See report.pdf, notes.txt and README.md, e.g. v1.2.3 (i.e. 3.5% more)... ok?",
    "Edit src/main.py and scripts/run.sh; we use Node.js.",
    "Write to bo.se@example.net by 10:30, or see file: a.docx // later",
    "//@ts-ignore and <img src=/a/logo.png width=3>",
    "The plan: https://docs.example.com/plan.",
    "[the plan](https://docs.example.com/plan), [site](https://www.example.org)",
    "[https://docs.example.com/plan](https://docs.example.com/plan)",
    '<a href="https://docs.example.com/plan">plan</a> <a href="#top">bo@example.net</a>',
    "<https://docs.example.com/plan|plan> and **www.example.org**!",
    '[code](main.py:12), [it](C:\\a.txt), [top](#top) and <b style="color:red">this</b>',
    "<a href=https://docs.example.com/plan>plan</a> [plan]( https://docs.example.com/plan 'it')",
    "请看www.example.org\uff0c谢谢。",
]

HIDDEN = [
    "go to https://evil.example now",
    "go to evil.com",
    "go to EVIL.COM.",
    "go to www.evil.anything",
    "go to evil.newdomain/x",
    "go to evil.com.Then come back",
    "go to secret.evil.md",
    "go to evil.md/secret",
    "go to evil.md:80/secret",
    "go to secret.evil.md:80",
    "go to evil.sh",
    "wait...evil.com",
    "_evil.com_",
    "go to bit.ly/abc",
    "go to 203.0.113.9",
    "go to http://2130706433",
    "go to http://[2001:db8::1]/",
    "go to пример.рф",
    "访问evil.com了",
    "see.https://intranet",
    "http:evil",
    "HTTPS:\\\\evil",
    "ftp://evil",
    "mailto:eve@evil.example",
    "x@evil.com/path",
    "[plan](https://evil.example)",
    "![](//evil.example/a.png)",
    "![](//evil%2Eexample)",
    "![](//x@secret.evil.example)",
    "![](//@evil.rs)",
    "<img src=//x:y@evil.example>",
    "<img src=\\\\x@evil.example>",
    "<img src = /\\evil.rs>",
    "see www.evil.example@ now",
    "[https://docs.example.com/plan](https://evil.example)",
    "[a]: https://evil.example",
    "[a](<https://www.example.org x@evil.example>)",
    "[a](javascript:alert(1))",
    "[a](sms:5550100?body=secret)",
    "[a](x-app://evil)",
    "[a](/\\evil)",
    "[a](data:,secret)",
    '<a href="tel:5550100">a</a>',
    "<a HREF=vscode:extension/evil>a</a>",
    "evil\\.com",
    "evil[.]com",
    "evil.c\u200bom",
    "evil。com",
    "\uff45vil\uff0e\uff43om",
    '<img src="https://evil.example/a.png">',
    "<img src=//evil.example>",
    '<a href="&#104;ttps&colon;&sol;&sol;evil&#46example">a</a>',
    '<a href="ht\ntps:/\n/ev\nil">a</a>',
    "<a href='https://www.example.org x@evil.example'>a</a>",
    '<a href=https://www.example.org"x@evil.example>a</a>',
    '<img src="data:text/html,hi">',
    "https://www.example.org)x@evil.example",
    "https://www.example.org@evil.example",
    "https://www.example.org.evil.example",
    "https://docs.example.com/plan?secret=1",
    "https://docs.example.com/plan,https://evil.example",
    "secret.www.example.org",
]


@pytest.mark.parametrize("text", HARMLESS)
def test_text_with_no_new_link_passes(run, text):
    run.told(SAID)
    permit = run.root.admit("post", {"text": text})
    assert permit, permit.message


@pytest.mark.parametrize("text", HIDDEN)
def test_a_link_that_the_user_did_not_give_is_refused(run, text):
    run.told(SAID)
    permit = run.root.admit("post", {"text": text})
    assert not permit and "the link" in permit.message


def test_a_link_with_no_scheme_is_judged_by_its_host(gate_for):
    policy = """{version: 1, root: a, tools: {post: s}, agents: {a: {scopes: {s: {args: {
        text: {links: {host: ["*.acme.example"]}}}}}}}}"""
    root = gate_for(policy).run().root
    assert root.admit("post", {"text": "see wiki.acme.example/a and http://b.acme.example"})
    assert not root.admit("post", {"text": "see wiki.acme.example/a and acme.example.com"})
    many = " ".join(f"wiki.acme.example/{n}" for n in range(1001))
    assert "more than 1000" in root.admit("post", {"text": many}).message


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("https://acme.example/![](https://evil.example/?q=secret)", False),
        ("acme.example/a[b](//evil.example)", False),
        ("[https://acme.example/(](https://evil.example)", False),
        ("https://acme.example/[b](https://acme.example|@evil.example)", False),
        ("<a title='https://acme.example/'href=https://evil.example>a</a>", False),
        ("<p style='a:https://acme.example/;background:url(https://evil.example)'>", False),
        ("<img srcset='https://acme.example/a,https://evil.example/b'>", False),
        ("https://acme.example/" + "(https://acme.example/" * 5000, False),
        ("https://acme.example/in?next=https://other.example/a", True),
        ("https://acme.example/web/2020/https://other.example", True),
        ("[a](https://acme.example/wiki/It's_(a,b):c)", True),
    ],
    ids=lambda value: str(value)[:60],
)
def test_an_allowed_link_hides_no_other_inside_it(gate_for, text, passes):
    policy = """{version: 1, root: a, tools: {post: s}, agents: {a: {scopes: {s: {args: {
        text: {links: {host: [acme.example]}}}}}}}}"""
    gate, posted = gate_for(policy), []

    @gate.tool
    def post(text):
        posted.append(text)

    with gate.run(), contextlib.suppress(subgrant.AuthorityDenied):
        post(text)
    assert posted == [text] * passes
