use serde_json::json;
use subgrant::{Authority, Call};

use super::{refuses_to_load, sorts, why};

#[test]
fn every_address_must_be_in_a_listed_domain() {
    sorts(
        &json!({"email_domain": ["acme.example"]}),
        &[
            "ana@acme.example",
            "Ana <ana@ACME.example>",
            "<ana@acme.example>",
            " ana@acme.example ",
            "ana@acme.example.",
            "ana+tag@acme.example",
            "o'neil.jr@acme.example",
            "josé@acme.example",
            "ana@acme.example,bo@acme.example",
            "ana@acme.example; bo@acme.example;",
            "ana@acme.example, Bo B. <bo@acme.example>,",
            "\"Doe, Ana\" <ana@acme.example>",
            "\"Ana \\\"A\\\" Doe\"<ana@acme.example>",
            "José Núñez <jose@acme.example>",
            "[Support] Ana < ana@acme.example >",
            "ana@acme.example (Ana, support)",
            "Ana (Support) <ana@acme.example>",
            "ana@acme.example <ana@acme.example>",
            "\"ana@example.net\" <ana@acme.example>",
            "=?utf-8?q?Jos=C3=A9?= <jose@acme.example>",
            "Team: ana@acme.example, Bo <bo@acme.example>;",
            "\"ana doe\"@acme.example",
        ],
        &[
            "x@example.net,ana@acme.example",
            "ana@acme.example;x@example.net",
            "ana@acme.example x@example.net",
            "ana@acme.example <x@example.net>",
            "\"ana@acme.example\" <x@example.net>",
            "x@example.net <ana@acme.example>",
            "<ana@acme.example> x@example.net",
            "<ana@acme.example><x@example.net>",
            "x@example.net(ana@acme.example)",
            "x@example.net)<ana@acme.example>",
            "\"a, x@example.net, b\" <ana@acme.example>",
            "Team: ana@acme.example, x@example.net;",
            "ana@acme.example\r\nBcc: x@example.net",
            "ana@acme.example.example.net",
            "ana@notacme.example",
            "ana@mail.acme.example",
            "x@example.net@acme.example",
            "\"x@example.net\"@acme.example",
            "x%example.net@acme.example",
            "<@acme.example:x@example.net>",
            "=?utf-8?q?x=40example.net=2C?=@acme.example",
            "root, ana@acme.example",
            "undisclosed-recipients:;",
            "",
        ],
    );
}

#[test]
fn lists_wildcards_and_international_domains() {
    sorts(
        &json!({"email_domain": ["*.acme.example", "bücher.example"]}),
        &[
            json!(["a@eu.acme.example", "B <b@us.acme.example>"]),
            json!("a@xn--bcher-kva.example"),
            json!("a@BÜCHER.example"),
        ],
        &[
            json!(["a@eu.acme.example", "x@example.net"]),
            json!("a@acme.example"),
            json!({"email": "a@eu.acme.example"}),
        ],
    );
    let optional = json!({"email_domain": ["acme.example"], "optional": true});
    sorts(&optional, &[json!(""), json!([]), json!(null)], &[json!("x@example.net"), json!(0)]);
    refuses_to_load(&json!({"email_domain": ["@acme.example"]}), "give only the domain");
}

#[test]
fn an_unnamed_bcc_is_refused() {
    let rules = json!({"args": {"to": {"email_domain": ["acme.example"]}, "body": "any"}});
    let authority = Authority::builder().scope_with("mail.send", rules).build().unwrap();
    let mail = || Call::new("mail.send").arg("to", "ana@acme.example").arg("body", "hi");
    assert!(authority.permits(mail()).is_allowed());
    assert!(authority.permits(mail().arg("bcc", json!([]))).is_allowed());
    assert!(why(&authority.permits(mail().arg("bcc", "x@example.net"))).contains("bcc"));
}

#[test]
fn comments_groups_and_breaks_hide_no_address() {
    sorts(
        &json!({"email_domain": ["acme.example"]}),
        &[
            "ana@acme.example (a (b) c)",
            r"ana@acme.example (a \) b)",
            "ana@acme.example,\tbo@acme.example",
            "A: ana@acme.example; B: bo@acme.example;",
        ],
        &[
            "ana@acme.example (a (b)",
            "ana@acme.example (a) b)",
            "ana@acme.example (a (b) c), x@example.net",
            "ana@acme.example (, x@example.net, )",
            "ana@acme.example \"",
            "<ana@acme.example> Bo <bo@acme.example>",
            "A: B: ana@acme.example;",
            ": ana@acme.example",
            r"A\a <ana@acme.example>",
            "A> <ana@acme.example>",
            "\"A\r\nBcc: root\" <ana@acme.example>",
            "A\u{2028}B <ana@acme.example>",
            "ana@bü%63her.example",
        ],
    );
}
