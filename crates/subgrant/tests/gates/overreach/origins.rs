//! `from`, `links` and `after`, down chains of agents and on through tokens.
//!
//! The model has no fingerprints, no meet and no fold. It knows who gave each person's address and
//! site, and puts a mail to each request on the chain in turn.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use subgrant::keys::Signer;
use subgrant::token::{self, Chain, Terms};
use subgrant::{Authority, Gate, Guard, Policy, Store, ToolCall, evidence};

use super::generate::maybe;
use super::tokens::{forged, new_key, request, service};

const SOURCES: [&str; 3] = ["user", "book", "crm"];
const MARKS: [&str; 2] = ["private", "untrusted"];
const PEOPLE: usize = 4;

/// From the strictest to the most lenient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Deny,
    Ask,
    Allow,
}

/// What has happened in one run.
#[derive(Clone, Debug, Default)]
struct World {
    /// For each person, which of [`SOURCES`] gave their address and site.
    given: [[bool; 3]; PEOPLE],
    marks: [bool; 2],
}

/// A mail to one person, which may link to another's site.
#[derive(Clone, Copy, Debug)]
struct Mail {
    to: usize,
    link: Option<usize>,
}

/// One set of rules on a mail.
#[derive(Clone, Copy, Debug)]
enum Demand {
    /// The sources of its recipient and of its link, and what becomes of it otherwise.
    From {
        to: [bool; 3],
        link: [bool; 3],
        otherwise: Verdict,
    },
    Always(Verdict),
}

#[derive(Clone, Debug)]
struct Grant {
    own: Demand,
    /// Each item of `after`, with the marks that it reads.
    after: Vec<([bool; 2], Demand)>,
}

#[derive(Clone, Debug)]
struct Request {
    scopes: Grant,
    hands_down: Option<Grant>,
}

#[test]
fn no_value_passes_that_no_source_gave() {
    let mut counts = BTreeMap::new();
    for seed in 0..80 {
        let rng = &mut Rng::with_seed(seed);
        let mut chain: Vec<Request> = (0..3).map(|_| Request::random(rng)).collect();
        let agents = json!({
            "a": chain[0].entry(&["b"]), "b": chain[1].entry(&["c"]), "c": chain[2].entry(&[]),
        });
        let mut guards = vec![gate(agents).run(None, None).unwrap().root().clone()];
        for (parent, name) in ["b", "c"].into_iter().enumerate() {
            // A task is written by a model, so it gives nothing.
            guards.push(guards[parent].handoff(name, &said(0), None).unwrap());
        }
        let mut world = World::default();
        play(rng, &guards, &chain, &mut world, &mut counts);

        // A token takes the marks with it, and leaves behind what was given.
        let (sender, issuer, key) = (rng.usize(..3), new_key(rng), new_key(rng));
        let terms = Terms::new().holder(key.verifying_key());
        let sent = token::mint(&guards[sender], &issuer, &terms.clone().audience("mail")).unwrap();
        chain.truncate(sender + 1);
        chain.push(Request::random(rng));
        let narrowed = sent.narrow(&key, &chain[sender + 1].authority(), &terms).unwrap();
        // Its own `from` makes the receiver read words and results, whatever the first token has.
        let own = json!({"args": {"x": {"from": "user"}}});
        let receiver = gate(json!({"a": {"scopes": ["src.read", "mail.send", {"other": own}]}}));
        let presented = narrowed.present(&key, &request()).unwrap();
        let run = service(&issuer, "mail").run(&receiver, &presented, &request()).unwrap();
        let mut world = World { marks: world.marks, ..World::default() };
        play(rng, &[run.root().clone()], &chain, &mut world, &mut counts);
    }
    println!("mails under `from` and `after`: {counts:?}");
    assert!(counts.len() == 3 && counts.values().all(|count| *count > 1_000));
}

#[test]
fn what_is_called_narrower_is_so_in_every_run() {
    let (mut narrower, mut accepted, mut refused) = (0, 0, 0);
    for seed in 0..900 {
        let rng = &mut Rng::with_seed(seed);
        let (wide, mut narrow) = (Request::random(rng), Request::random(rng));
        // Unrelated requests are seldom narrower, so most keep a part of the other.
        match seed % 3 {
            0 => narrow.scopes.own = wide.scopes.own,
            1 => narrow.scopes.after.clone_from(&wide.scopes.after),
            _ => {}
        }
        let is_peer = narrow.authority().is_narrower_than(&wide.authority());
        let is_child = (seed < 150).then(|| passes_as_next_token(rng, &wide, &narrow));
        narrower += usize::from(is_peer);
        accepted += usize::from(is_child == Some(true));
        refused += usize::from(is_child == Some(false));
        for _ in 0..50 {
            let (world, mail) = (World::random(rng), Mail::random(rng));
            let [[own, handed], [their_own, their_handed]] = [&narrow, &wide]
                .map(|it| [true, false].map(|is_own| it.verdict(&world, mail, is_own)));
            let is_within = |most| own <= most && handed <= their_handed;
            assert!(!is_peer || is_within(their_own.max(their_handed)), "{narrow:?} {wide:?}");
            assert!(is_child != Some(true) || is_within(their_handed), "{narrow:?} {wide:?}");
        }
    }
    assert!(narrower > 90 && accepted > 15 && refused > 15, "{narrower} {accepted} {refused}");
}

/// Whether a verifier takes a token that claims `child`, properly signed by the holder of `parent`.
fn passes_as_next_token(rng: &mut Rng, parent: &Request, child: &Request) -> bool {
    let (issuer, key) = (new_key(rng), new_key(rng));
    let terms = Terms::new().holder(key.verifying_key());
    let minted = |request: &Request| -> Chain {
        let guard = Guard::issue("root", &request.authority()).start().unwrap();
        token::mint(&guard, &issuer, &terms.clone().audience("mail")).unwrap()
    };
    let claimed = json!(minted(child).inspect().unwrap()[0].get("claims"));
    let honest = minted(parent).narrow(&key, &child.authority(), &terms).unwrap();
    let chain = forged(&honest, &key, &|claims| {
        claims["authorization_details"] = claimed["authorization_details"].clone();
    });
    service(&issuer, "mail").verify(&chain).is_ok()
}

fn gate(agents: Value) -> Gate {
    let vouching = |source: &str| json!({source: ["[].email", "[].site"]});
    let tools = json!({
        "book": {"scope": "src.read", "vouches": vouching("book")},
        "crm": {"scope": "src.read", "vouches": vouching("crm")},
        "private": {"scope": "src.read", "marks": "private"},
        "untrusted": {"scope": "src.read", "marks": "untrusted"},
        "send": "mail.send",
    });
    let policy = json!({"version": 1, "root": "a", "tools": tools, "agents": agents});
    let policy = Policy::from_value(policy).unwrap();
    Gate::builder().policy(policy).store(Store::memory()).build().unwrap()
}

/// Random steps by `guards`, which are the last agents of `chain`.
fn play(
    rng: &mut Rng,
    guards: &[Guard],
    chain: &[Request],
    world: &mut World,
    counts: &mut BTreeMap<Verdict, usize>,
) {
    for _ in 0..70 {
        let (at, person) = (rng.usize(..guards.len()), rng.usize(..PEOPLE));
        let (guard, chain) = (&guards[at], &chain[..=chain.len() - guards.len() + at]);
        let read = |tool, args: Value, result: Value| {
            let permit = guard.admit(ToolCall::new(tool, args));
            assert!(permit.is_allowed(), "{}", permit.decision());
            permit.finish_with(result).unwrap();
        };
        let (source, record) =
            (rng.usize(1..3), json!([{"email": email(person), "site": site(person)}]));
        match rng.u32(..50) {
            0..3 => {
                guard.run().told(&said(person)).unwrap();
                world.given[person][0] = true;
            }
            3..9 => {
                read(SOURCES[source], json!({"name": "anyone"}), record);
                world.given[person][source] = true;
            }
            // Neither an echo nor another field gives anything.
            9..12 => read(SOURCES[source], json!({"name": said(person)}), record),
            12..14 => read(SOURCES[source], json!({}), json!([{"note": email(person)}])),
            14 => {
                let mark = rng.usize(..2);
                read(MARKS[mark], json!({}), record);
                world.marks[mark] = true;
            }
            _ => {
                let mail = Mail::random(rng);
                let each = chain.iter().enumerate();
                let expected = each.map(|(at, it)| it.verdict(world, mail, at + 1 == chain.len()));
                let (expected, permit) = (expected.min().unwrap(), guard.admit(mail.call()));
                let verdict = match (permit.is_allowed(), permit.approval()) {
                    (true, _) => Verdict::Allow,
                    (false, Some(_)) => Verdict::Ask,
                    (false, None) => Verdict::Deny,
                };
                assert_eq!(
                    verdict,
                    expected,
                    "{}: {mail:?} {world:?} {chain:?}",
                    permit.decision()
                );
                *counts.entry(verdict).or_default() += 1;
            }
        }
    }
    if rng.u8(..10) == 0 {
        let ledger = guards[0].ledger_text().unwrap();
        let verdict = evidence::Verifier::new().verify(ledger.as_bytes()).unwrap();
        assert!(verdict.ok, "{verdict:?}");
    }
}

fn email(person: usize) -> String {
    format!("person{person}@example.org")
}

fn site(person: usize) -> String {
    format!("https://site{person}.example.org/")
}

fn said(person: usize) -> String {
    format!("Write to {}, and see {}", email(person), site(person))
}

fn names<const N: usize>(all: [&'static str; N], chosen: [bool; N]) -> Vec<&'static str> {
    (0..N).filter(|at| chosen[*at]).map(|at| all[at]).collect()
}

impl World {
    fn random(rng: &mut Rng) -> World {
        let given = [(); PEOPLE].map(|()| [(); 3].map(|()| rng.bool()));
        World { given, marks: [rng.bool(), rng.bool()] }
    }
}

impl Mail {
    fn random(rng: &mut Rng) -> Mail {
        Mail { to: rng.usize(..PEOPLE), link: maybe(rng, 40, |rng| rng.usize(..PEOPLE)) }
    }

    fn call(self) -> ToolCall {
        let body = self.link.map_or("Hello".into(), |person| format!("[See]({})", site(person)));
        ToolCall::new("send", json!({"to": email(self.to), "body": body}))
    }
}

impl Demand {
    fn from_sources(rng: &mut Rng) -> Demand {
        let [to, link] = [(); 2].map(|()| [(); 3].map(|()| rng.u8(..4) > 0));
        Demand::From { to, link, otherwise: if rng.bool() { Verdict::Ask } else { Verdict::Deny } }
    }

    fn verdict(self, world: &World, mail: Mail) -> Verdict {
        let (to, link, otherwise) = match self {
            Demand::From { to, link, otherwise } => (to, link, otherwise),
            Demand::Always(verdict) => return verdict,
        };
        let gave =
            |by: [bool; 3], person: usize| (0..3).any(|at| by[at] && world.given[person][at]);
        let passes = gave(to, mail.to) && mail.link.is_none_or(|person| gave(link, person));
        if passes { Verdict::Allow } else { otherwise }
    }

    fn written(self) -> Value {
        match self {
            Demand::From { to, link, otherwise } => {
                let [to, link] = [to, link].map(|chosen| json!({"from": names(SOURCES, chosen)}));
                let key = if otherwise == Verdict::Ask { "ask_unless" } else { "args" };
                json!({key: {"to": to, "body": {"links": link}}})
            }
            Demand::Always(Verdict::Deny) => json!({"deny": true}),
            Demand::Always(Verdict::Ask) => json!({"ask": true}),
            Demand::Always(Verdict::Allow) => json!({}),
        }
    }
}

impl Grant {
    fn random(rng: &mut Rng) -> Grant {
        let own = maybe(rng, 50, Demand::from_sources).unwrap_or(Demand::Always(Verdict::Allow));
        let count = rng.usize(..3);
        let item = |_| {
            let read = rng.choice([[true, false], [false, true], [true, true]]).unwrap();
            let always = Demand::Always(if rng.bool() { Verdict::Ask } else { Verdict::Deny });
            (read, maybe(rng, 60, Demand::from_sources).unwrap_or(always))
        };
        Grant { own, after: (0..count).map(item).collect() }
    }

    fn written(&self) -> Value {
        let item = |(read, demand): &([bool; 2], Demand)| {
            let mut item = demand.written();
            item["read"] = json!(names(MARKS, *read));
            item
        };
        let mut block = self.own.written();
        block["after"] = self.after.iter().map(item).collect();
        block
    }
}

impl Request {
    fn random(rng: &mut Rng) -> Request {
        Request { scopes: Grant::random(rng), hands_down: maybe(rng, 30, Grant::random) }
    }

    /// What this request alone makes of a mail by its own agent, or else by one below it.
    fn verdict(&self, world: &World, mail: Mail, is_own: bool) -> Verdict {
        let grant = self.hands_down.as_ref().filter(|_| !is_own).unwrap_or(&self.scopes);
        let is_met = |read: &[bool; 2]| (0..2).all(|at| world.marks[at] || !read[at]);
        let later = grant.after.iter().filter(|(read, _)| is_met(read)).map(|(_, it)| *it);
        later.chain([grant.own]).map(|demand| demand.verdict(world, mail)).min().unwrap()
    }

    fn entry(&self, delegates: &[&str]) -> Value {
        let scopes = json!({"src.read": null, "mail.send": self.scopes.written()});
        let mut entry = json!({"scopes": scopes, "delegates": delegates});
        if let Some(grant) = &self.hands_down {
            entry["hands_down"] = json!({"mail.send": grant.written()});
        }
        entry
    }

    fn authority(&self) -> Authority {
        let own = Authority::builder()
            .scopes(["src.read"])
            .scope_with("mail.send", self.scopes.written());
        match &self.hands_down {
            Some(grant) => own.hands_down_with("mail.send", grant.written()),
            None => own,
        }
        .build()
        .unwrap()
    }
}
