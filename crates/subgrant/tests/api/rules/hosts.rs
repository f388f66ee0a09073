use serde_json::json;

use super::{judge, narrows, refuses_to_load, sorts, why};

#[test]
fn a_named_host_admits_its_own_urls_alone() {
    sorts(
        &json!({"host": ["docs.example.org"]}),
        &[
            "https://docs.example.org",
            "https://docs.example.org/",
            "http://docs.example.org/a/b.html",
            "HTTPS://DOCS.Example.ORG/A",
            "https://docs.example.org:8443/",
            "https://docs.example.org:/",
            "https://docs.example.org./",
            "https://docs.example.org?q=1",
            "https://docs.example.org#top",
            "https://docs.example.org/?next=https://example.net/",
            "https://docs.example.org/@ana",
            "https://docs.example.org/?mail=ana@example.net",
            "https://docs.example.org/search?q=two words",
            "https://docs.example.org/größe/%20",
            "https://docs.example.org/a\\b",
            "https://ana:s3cret@docs.example.org/",
            "https://ana%40acme.example@docs.example.org/",
            "https://docs.example.org//a/../b",
            "https://docs.example.org/a?b[]=1&c={2}",
            "https://docs.example.org:443",
        ],
        &[
            "file:///etc/hosts",
            "ftp://docs.example.org/",
            "docs.example.org/a",
            "https://docs.example.org@example.net/",
            "https://docs.example.org:80@example.net/",
            "https://docs.example.org\\@example.net/",
            "https://example.net\\@docs.example.org/",
            "https://a@example.net@docs.example.org/",
            "https://example.net#@docs.example.org/",
            "https://example.net/docs.example.org",
            "https://docs.example.org.example.net/",
            "https://a.docs.example.org/",
            "https:///docs.example.org/",
            "https:docs.example.org",
            " https://docs.example.org/",
            "https://docs.exam\tple.org/",
            "https://docs.example.org/\r\nHost: example.net",
            "https://docs.example.org/ https://example.net/",
            "https://docs%2Eexample.org/",
            "https://d\u{43e}cs.example.org/",
        ],
    );
}

#[test]
fn wildcards_match_whole_labels() {
    sorts(
        &json!({"host": ["*.example.org"]}),
        &[
            "https://a.example.org/",
            "https://a.b.example.org./",
            "https://a_b.example.org",
            "https://ü.example.org",
        ],
        &[
            "https://example.org/",
            "https://badexample.org/",
            "https://.example.org/",
            "https://example.net;.example.org/",
        ],
    );
    sorts(
        &json!({"host": ["*"]}),
        &[
            "https://docs.example.org/",
            "http://localhost:3000",
            "http://192.0.2.1/",
            "http://[2001:db8::1]/",
        ],
        &[
            "file:///etc/hosts",
            "javascript:alert(1)",
            "view-source:https://example.org",
            "https://",
        ],
    );
    sorts(&json!({"host": []}), &[], &["https://docs.example.org/"]);
}

#[test]
fn international_names_match_in_either_spelling() {
    for listed in ["Bücher.example", "xn--bcher-kva.example."] {
        let passing = ["https://bücher.example/", "https://XN--bcher-kva.example/"];
        sorts(
            &json!({"host": [listed]}),
            &passing,
            &["https://bucher.example/", "https://bücher.example.net"],
        );
    }
}

#[test]
fn addresses_match_by_value() {
    sorts(
        &json!({"host": ["192.0.2.0/24", "198.51.100.7", "2001:db8::/32", "[::1]"]}),
        &[
            "http://192.0.2.255/",
            "http://198.51.100.7:8080/",
            "http://0xc0.0.2.1/",
            "http://3221225985/",
            "http://[::ffff:192.0.2.1]/",
            "http://[2001:DB8:0::5]:80/",
            "http://[0:0:0:0:0:0:0:1]/",
        ],
        &[
            "http://192.0.3.0/",
            "http://198.51.100.70/",
            "http://0300.0.2.1/",
            "http://192.0.2.1.example.net/",
            "http://[::ffff:203.0.113.1]/",
            "http://[2001:db9::1]/",
            "http://localhost/",
        ],
    );
}

#[test]
fn a_listed_port_binds() {
    sorts(
        &json!({"host": ["localhost:3000", "api.example.org:443", "[::1]:81"]}),
        &["http://localhost:3000/", "https://api.example.org/", "http://[::1]:81"],
        &["http://localhost/", "http://api.example.org/", "http://[::1]"],
    );
}

#[test]
fn a_pattern_that_could_never_match_does_not_load() {
    refuses_to_load(&json!({"host": ["https://docs.example.org"]}), "give only its host");
    for pattern in
        ["docs.*.org", "*example.org", "example.org/docs", "10.0.0", "10.0.0.0/33", "", "a:b"]
    {
        refuses_to_load(&json!({"host": [pattern]}), "is not a name");
    }
}

#[test]
fn a_denial_names_the_real_host() {
    let denied =
        judge(&json!({"host": ["docs.example.org"]}), "https://docs.example.org@example.net/");
    assert!(why(&denied).ends_with(r#"on "docs.example.org", but its host is "example.net""#));
}

#[test]
fn narrowing_compares_hosts() {
    let within =
        |ours: &str, theirs: &str| narrows(&json!({"host": [ours]}), &json!({"host": [theirs]}));
    for (ours, theirs) in [
        ("a.example.org", "*.example.org"),
        ("*.a.example", "*"),
        ("*.a.example.org", "*.example.org"),
        ("10.0.0.0/8", "*"),
        ("10.1.0.0/16", "10.0.0.0/8"),
        ("a.example:80", "a.example"),
    ] {
        assert!(within(ours, theirs) && !within(theirs, ours), "{ours} {theirs}");
    }
    assert!(!within("example.org", "*.example.org") && !within("*.a.example", "*.b.example"));
    assert!(within("*.a.example:80", "*.a.example"));
    assert!(narrows(&json!({"email_domain": ["*.a.example"]}), &json!({"email_domain": ["*"]})));
}

#[test]
#[rustfmt::skip]
fn an_excepted_host_fails_in_every_spelling() {
    let except = ["*.corp.example", "business.example", "bücher.example", "api.example:8443", "169.254.0.0/16", "localhost"];
    sorts(
        &json!({"host": ["*"], "except": except}),
        &[
            "https://example.org/wiki.corp.example", "https://notcorp.example/", "https://a.corp.example@example.org/",
            "https://a.business.example/", "https://api.example/", "http://192.0.2.1/", "http://[2001:db8::1]/",
            "https://example.org/größe",
        ],
        &[
            "https://a.corp.example/", "https://corp.example/", "HTTP://A.B.CORP.Example.:81", "https://a.corp.example../",
            "https://example.org@a.corp.example/", "https://a.corp。example/", "https://ｂusiness.example/",
            "https://busineß.example/", "https://xn--bcher-kva.example/", "https://api.example:08443/",
            "http://169.254.1.1/", "http://0xa9fe0101/", "http://2851995905/", "http://169.254.257./",
            "http://[::ffff:169.254.1.1]/", "http://[::a9fe:101]/", "http://[64:ff9b::a9fe:101]/", "http://[2002:a9fe:101::]/",
            "http://localhost./", "http://a.localhost/", "http://127.9/", "http://0/", "http://[::1]/", "http://[::]/",
            "a.corp.example", "ftp://a.corp.example/",
        ],
    );
    let denied = judge(&json!({"host": ["*"], "except": "*.corp.example"}), "https://a.corp.example/");
    assert!(why(&denied).ends_with(r#"is "a.corp.example", which "*.corp.example" excepts"#));
}

#[test]
fn an_exception_that_is_no_host_lets_nothing_pass() {
    let rule = json!({"host": ["*"], "except": ["169.254.*"]});
    sorts(&rule, &[], &["http://169.254.1.1/", "https://example.org/"]);
}

#[test]
fn narrowing_compares_excepted_hosts() {
    let all_but = |except: &[&str]| json!({"host": ["*"], "except": except});
    for (ours, theirs) in [
        (all_but(&["a.example"]), json!({"host": ["*"]})),
        (all_but(&["*.a.example"]), all_but(&["b.a.example"])),
        (json!({"host": ["*.b.example"]}), all_but(&["*.a.example", "10.0.0.0/8"])),
    ] {
        assert!(narrows(&ours, &theirs) && !narrows(&theirs, &ours), "{ours} {theirs}");
    }
    for listed in ["a.example", "*.example", "b.a.example", "localhost", "10.0.0.1"] {
        assert!(!narrows(
            &json!({"host": [listed]}),
            &all_but(&["*.a.example", "::1", "10.0.0.0/8"])
        ));
    }
}
