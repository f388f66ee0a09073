//! Authority that leaves a random run in a token, is narrowed offline, and is used or abused elsewhere.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use fastrand::Rng;
use serde_json::json;
use subgrant::keys::{Algorithm, Signer, SigningKey};
use subgrant::token::{self, Chain, Presentation, Terms, Verifier};
use subgrant::{Error, Guard, Store, Value};

use super::model::{Limits, Model};
use super::request::{Request, dollars};
use super::{Kind, Tally, generate};

/// A chain, the key that holds it, and its node in the receiver's model.
struct Held {
    chain: Chain,
    key: SigningKey,
    node: usize,
}

pub(super) fn play(rng: &mut Rng, tally: &mut Tally) {
    // Tokens are narrowed and presented on the system's clock.
    let timeless = |request| Request { ttl: None, ..request };
    let root = timeless(generate::root(rng));
    let mut senders = vec![Guard::issue("root", &root.authority()).start().unwrap()];
    let mut sent = Model::new(root, Limits { depth: 6, fanout: 16, agents: 16, strikes: None });
    for parent in 0..rng.usize(..3) {
        let request = timeless(generate::root(rng));
        senders.push(senders[parent].delegate("helper", &request.authority(), "").unwrap());
        assert!(sent.delegate(parent, "helper", Some(request)));
    }
    let nodes: Vec<_> = (0..senders.len()).collect();
    attempt(rng, 10, (&senders, &nodes), &mut sent, tally);

    let (issuer, key, sender) = (new_key(rng), new_key(rng), rng.usize(..senders.len()));
    let share = generate::maybe(rng, 50, |rng| rng.i32(0..15) * 10);
    let terms = Terms::new().audience("payments").holder(key.verifying_key());
    let terms = share.into_iter().fold(terms, |terms, n| terms.budget("spend", dollars(n)));
    let chain = token::mint(&senders[sender], &issuer, &terms).unwrap();
    let (mut model, node) = sent.mint(sender, share).unwrap();
    attempt(rng, 20, (&senders, &nodes), &mut sent, tally);

    let mut held = vec![Held { chain, key, node }];
    let mut parent = 0;
    for _ in 0..2 {
        parent = rng.usize(..held.len());
        let (request, key, above) = (timeless(generate::root(rng)), new_key(rng), &held[parent]);
        let terms = Terms::new().holder(key.verifying_key());
        let chain = above.chain.narrow(&above.key, &request.authority(), &terms).unwrap();
        let node = model.add(Some(above.node), "token", vec![request]);
        held.push(Held { chain, key, node });
    }

    let verifier = service(&issuer, "payments");
    let nodes: Vec<_> = held.iter().map(|held| held.node).collect();
    // A second presentation must refill nothing.
    for _ in 0..2 {
        let accepted = held.iter().map(|it| accept(&verifier, &it.chain, &it.key).unwrap());
        attempt(rng, 40, (&accepted.collect::<Vec<_>>(), &nodes), &mut model, tally);
    }

    let (parent, leaf, thief) = (&held[parent], &held[2], new_key(rng));
    let used = leaf.chain.present(&leaf.key, &request()).unwrap();
    verifier.accept(&used, &request()).unwrap();
    let elsewhere = token::Request::http("DELETE", "https://payments.example/accounts");
    let late = SystemTime::now() + Duration::from_secs(2 * 3600);
    let resigned = |key, change: &dyn Fn(&mut serde_json::Value)| {
        accept(&verifier, &forged(&leaf.chain, key, change), &leaf.key).is_ok()
    };
    assert!(resigned(&parent.key, &|claims| claims["jti"] = "honest".into()));
    let mut abuses = vec![
        verifier.accept(&used, &request()).is_ok(),
        verifier.accept(&leaf.chain.present(&leaf.key, &request()).unwrap(), &elsewhere).is_ok(),
        verifier.accept(&Presentation::new(leaf.chain.clone(), None), &request()).is_ok(),
        verifier.verify_at(&leaf.chain, late).is_ok(),
        accept(&verifier, &parent.chain, &leaf.key).is_ok(),
        accept(&service(&issuer, "mail"), &leaf.chain, &leaf.key).is_ok(),
        accept(&service(&thief, "payments"), &leaf.chain, &leaf.key).is_ok(),
        resigned(&thief, &|_| ()),
        resigned(&parent.key, &|claims| claims["exp"] = json!(4_000_000_000u32)),
        resigned(&parent.key, &|claims| {
            let scopes = claims["authorization_details"][0]["scopes"].as_array_mut().unwrap();
            scopes.push("zone.admin".into());
        }),
    ];
    if model.requests(parent.node).any(|(_, it)| it.rows.is_some() || !it.totals.is_empty()) {
        abuses.push(resigned(&parent.key, &|claims| {
            claims["authorization_details"][0]["constraints"] = json!([]);
        }));
    }
    for (abuse, accepted) in abuses.into_iter().enumerate() {
        assert!(!accepted, "abuse {abuse} of a token was accepted");
        tally.note(Some(Kind::Forgery), model.chain(leaf.node), abuse);
    }
}

/// Makes random calls as `guards`, which are `nodes` in the model.
fn attempt(
    rng: &mut Rng,
    count: usize,
    (guards, nodes): (&[Guard], &[usize]),
    model: &mut Model,
    tally: &mut Tally,
) {
    for _ in 0..count {
        let (at, attempt) = (rng.usize(..guards.len()), generate::attempt(rng));
        let (decision, refusal) =
            (guards[at].check(attempt.call()), model.check(nodes[at], &attempt));
        assert_eq!(
            decision.is_allowed(),
            refusal.is_none(),
            "the engine says {decision}, and the model {refusal:?}, of {attempt:?} under {:?}",
            model.requests(nodes[at]).collect::<Vec<_>>()
        );
        tally.note(refusal.map(|_| Kind::Token), model.chain(nodes[at]), attempt);
    }
}

pub(super) fn new_key(rng: &mut Rng) -> SigningKey {
    SigningKey::from_bytes(Algorithm::Ed25519, &[(); 32].map(|()| rng.u8(..))).unwrap()
}

pub(super) fn service(trusted: &SigningKey, audience: &str) -> Verifier {
    let verifier = Verifier::builder().trust(trusted.verifying_key()).audience(audience);
    verifier.store(Store::memory()).build().unwrap()
}

pub(super) fn request() -> token::Request {
    token::Request::http("POST", "https://payments.example/refunds")
}

fn accept(verifier: &Verifier, chain: &Chain, key: &SigningKey) -> Result<Guard, Error> {
    verifier.accept(&chain.present(key, &request())?, &request())
}

/// The chain with its last token's claims changed, and properly signed by `key`.
pub(super) fn forged(
    chain: &Chain,
    key: &SigningKey,
    change: &dyn Fn(&mut serde_json::Value),
) -> Chain {
    let last = chain.inspect().unwrap().pop().unwrap();
    let [mut header, mut claims] = ["header", "claims"].map(|part| json!(last.get(part)));
    let public = key.verifying_key();
    (header["jwk"], header["kid"]) = (json!(public.to_jwk()), json!(public.thumbprint()));
    change(&mut claims);
    let encoded = |part| BASE64_URL_SAFE_NO_PAD.encode(Value::from(part).to_canonical().unwrap());
    let signed = [header, claims].map(encoded).join(".");
    let signature = BASE64_URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()).unwrap());
    let mut tokens = chain.tokens().to_vec();
    *tokens.last_mut().unwrap() = format!("{signed}.{signature}");
    Chain::new(tokens)
}
