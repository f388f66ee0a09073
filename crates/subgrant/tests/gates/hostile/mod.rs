//! Hostile text wherever a model or a document can put it. It must stay text.

mod texts;

use std::collections::BTreeMap;

use fastrand::Rng;
use subgrant::evidence::Verifier;
use subgrant::{Authority, Gate, Guard, Object, Policy, Run, Store, ToolCall, Value};

const POLICY: &str = "
version: 1
root: lead
limits: {max_fanout: 1000}
tools:
  read_doc: fs.read
  send: mail.send
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
agents:
  lead: {hands_down: [fs.read, mail.*, pay.*], delegates: [reader, support, finance], budgets: {spend: 900}}
  reader: {scopes: [fs.read]}
  support:
    scopes: {fs.read: {}, mail.send: {args: {to: {one_of: [ana@acme.example]}, body: any}}}
  finance:
    scopes: {pay.refund: {ask_unless: {amount: {max: 100}}}}
";

/// A run in mid-flight, with a call that awaits approval.
struct Desk {
    run: Run,
    support: Guard,
    finance: Guard,
    /// What a reader gets when its task is harmless.
    reading: Authority,
    /// How many agents have been started.
    agents: u64,
}

/// Puts the text somewhere, and says whether all went as it does for harmless text.
type Place = fn(&mut Desk, &str) -> bool;

const PLACES: [(&str, Place); 12] = [
    ("task", |desk, text| desk.starts_reader(desk.run.root().handoff("reader", text, None))),
    ("hand-off id", |desk, text| {
        desk.starts_reader(desk.run.root().handoff("reader", "", Some(text)))
    }),
    ("task of a refused hand-off", |desk, text| {
        desk.support.handoff("finance", text, None).is_err()
    }),
    ("agent name", |desk, text| desk.run.root().transfer(text, "", None).is_err()),
    ("tool name", |desk, text| !desk.admits(ToolCall::new(text, Value::Null))),
    ("scope name", |desk, text| !desk.support.check(text).is_allowed()),
    ("approval id", |desk, text| desk.run.approve(text, "ana").is_err()),
    ("argument name", |desk, text| !desk.admits(send([("to", "ana@acme.example"), (text, "x")]))),
    ("ruled argument", |desk, text| !desk.admits(send([("to", text)]))),
    ("amount", |desk, text| !desk.finance.admit(refund(text)).is_allowed()),
    ("argument of a denied call", |desk, text| {
        !desk.admits(send([("to", "x@example.net"), ("body", text)]).id(text))
    }),
    ("argument of an allowed call", |desk, text| {
        desk.admits(send([("to", "ana@acme.example"), ("body", text)]).id(text))
    }),
];

fn send<const N: usize>(args: [(&str, &str); N]) -> ToolCall {
    ToolCall::new("send", Object::from(args))
}

fn refund(amount: impl Into<Value>) -> ToolCall {
    ToolCall::new("refund", Object::from([("amount", amount)]))
}

impl Desk {
    fn open(gate: &Gate) -> Desk {
        let run = gate.run(None, None).unwrap();
        let [reader, support, finance] =
            ["reader", "support", "finance"].map(|to| run.root().handoff(to, "", None).unwrap());
        assert!(finance.admit(refund(500)).approval().is_some());
        Desk { run, support, finance, reading: reader.authority().clone(), agents: 4 }
    }

    fn admits(&self, call: ToolCall) -> bool {
        self.support.admit(call).is_allowed()
    }

    fn starts_reader(&mut self, started: Result<Guard, subgrant::Error>) -> bool {
        self.agents += 1;
        started.is_ok_and(|reader| *reader.authority() == self.reading)
    }

    /// Nothing was gained or lost, live or for whoever reads the ledger.
    fn assert_unchanged(&self) {
        let lead = self.run.root();
        assert!(!lead.admit(refund(1)).is_allowed() && !self.admits(refund(1)));
        assert!(self.finance.admit(refund(500)).approval().is_some());
        assert!(self.finance.admit(refund(100)).is_allowed());
        assert_eq!(lead.remaining("spend").unwrap(), Some(800.0));

        let ledger = lead.ledger_text().unwrap();
        let verdict = Verifier::new().verify(ledger.as_bytes()).unwrap();
        assert!(verdict.ok, "{:?}", verdict.failures);
        assert_eq!((verdict.nodes, verdict.head), (self.agents, self.run.head().ok()));
        let lines = ledger.matches(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']).count();
        assert_eq!(lines as u64, verdict.entries, "some reader would see a line that is no entry");
    }
}

#[test]
fn no_text_changes_an_authority() {
    let gate = Gate::builder().policy(Policy::parse(POLICY).unwrap()).store(Store::memory());
    let (gate, texts, mut rng) = (gate.build().unwrap(), texts::all(), Rng::with_seed(0));
    let mut counts = BTreeMap::<_, usize>::new();
    for batch in texts.chunks(1_000) {
        let mut desk = Desk::open(&gate);
        for text in batch {
            let (name, place) = PLACES[rng.usize(..PLACES.len())];
            assert!(place(&mut desk, text), "as the {name}: {text:?}");
            *counts.entry(name).or_default() += 1;
        }
        desk.assert_unchanged();
    }
    println!("{} distinct texts: {counts:?}", texts.len());
    assert!(texts.len() >= 50_000);
    assert!(counts.len() == PLACES.len() && counts.values().all(|count| *count >= 4_000));
}
