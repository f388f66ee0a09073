//! What is escaped for a reader, and what stays as it was written.

use subgrant_core::reason::{inert, quoted};

const WALES: &str = "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}";

#[test]
fn ordinary_writing_and_emoji_stay_as_they_are() {
    for text in [
        "Zoe\u{308}, 10\u{a0}€\u{202f}!",
        "日本\u{3000}語 한국어 ที่นี่ שָׁלוֹם",
        "می\u{200c}خواهم \u{600}١٢",
        "क्\u{200d}ष അവന്\u{200d} ශ්\u{200d}රී",
        "👨\u{200d}👩\u{200d}👧 👩🏽\u{200d}💻 🏳\u{fe0f}\u{200d}🌈 ❤\u{fe0f} 1\u{fe0f}\u{20e3} 🇵🇹",
        WALES,
    ] {
        assert_eq!(inert(text), text);
        assert_eq!(quoted(text), format!("\"{text}\""));
    }
}

#[test]
fn what_cannot_be_seen_is_escaped() {
    let unseen = "\u{1b}\u{7f}\u{85}\u{ad}\u{34f}\u{61c}\u{115f}\u{180e}\u{200a}\u{200b}\u{200c}\u{200d}\
        \u{200e}\u{2028}\u{202e}\u{2060}\u{2064}\u{2800}\u{3164}\u{e000}\u{fe00}\u{fe0f}\u{feff}\u{ffa0}\
        \u{fff9}\u{1d173}\u{e0001}\u{e0041}\u{e0100}";
    for c in unseen.chars() {
        assert_eq!(inert(&format!("a{c}1{c}")), format!("a{0}1{0}", c.escape_unicode()));
    }
}

#[test]
fn an_emoji_or_a_script_gives_no_cover() {
    for (text, shown) in [
        ("❤\u{fe0f}\u{fe0f}\u{fe01}", "❤\u{fe0f}\\u{fe0f}\\u{fe01}"),
        ("👩\u{200d}\u{200d}💻\u{200d}", "👩\\u{200d}\\u{200d}💻\\u{200d}"),
        ("ی\u{200c}\u{200c}خ", "ی\\u{200c}\\u{200c}خ"),
        ("🏴\u{e0068}\u{e0069}\u{e007f}", "🏴\\u{e0068}\\u{e0069}\\u{e007f}"),
        (&format!("{WALES}\u{e0067}"), &format!("{WALES}\\u{{e0067}}")),
    ] {
        assert_eq!(inert(text), shown);
    }
}
