//! `subgrant/wire`.

use std::time::{Duration, SystemTime};

use subgrant::token::{self, Chain, Presentation, Request, Terms, Verifier, VerifierBuilder};
use subgrant::{Error, Object, Store, Value};

use crate::gate::run;
use crate::guard::guard;
use crate::keys::{public, publics};
use crate::message::{Given, Handle, Operation, Outcome, answer, ask, invalid, made};

pub(crate) const OPERATIONS: &[(&str, Operation)] = &[
    ("chain", |it| answer(chain(&it)?.to_value())),
    ("mint", |it| answer(token::mint(it.guard(0)?, &*it.signer(1)?, &terms(&it)?)?.to_value())),
    ("narrow", narrow),
    ("present", |it| answer(chain(&it)?.present(&*it.signer(0)?, &request(&it)?)?.to_value())),
    ("inspect", |it| answer(chain(&it)?.inspect()?)),
    ("statusList", status_list),
    ("verifier", verifier),
    ("verifyChain", verify),
    ("accept", |it| guard(it.verifier(0)?.accept(&presented(&it)?, &request(&it)?)?)),
    ("receive", |it| run(it.verifier(0)?.run(it.gate(1)?, &presented(&it)?, &request(&it)?)?)),
];

fn chain(given: &Given) -> Result<Chain, Error> {
    Ok(Chain::from_value(given.value("tokens").unwrap_or(&Value::Null))?)
}

fn presented(given: &Given) -> Result<Presentation, Error> {
    Ok(Presentation::from_value(given.value("presented"))?)
}

fn request(given: &Given) -> Result<Request, Error> {
    let (method, params) = (given.text("method")?, given.value("params").unwrap_or(&Value::Null));
    let request = match given.text("kind")? {
        "http" => Request::http(method, given.text("url")?),
        "call" => Request::call(method, params),
        "mcp" => Request::mcp(method, params),
        _ => return Err(invalid("a request's kind is http, call or mcp")),
    };
    Ok(given.optional("nonce")?.into_iter().fold(request, Request::nonce))
}

fn terms(given: &Given) -> Result<Terms, Error> {
    let mut terms = if given.flag("eddsa")? { Terms::new().eddsa() } else { Terms::new() };
    type Setter = fn(Terms, &str) -> Terms;
    let setters: [(_, Setter); 4] = [
        ("audience", Terms::audience),
        ("agent", Terms::agent),
        ("principal", Terms::principal),
        ("statusUrl", Terms::status_url),
    ];
    for (name, set) in setters {
        terms = given.optional(name)?.into_iter().fold(terms, set);
    }
    terms = given.value("holder").map(public).transpose()?.into_iter().fold(terms, Terms::holder);
    terms = given.number("ttl")?.into_iter().fold(terms, Terms::ttl);
    for (field, share) in given.value("budgets").cloned().unwrap_or_default().into_members() {
        let share = share.as_number().ok_or_else(|| invalid("`budgets` must map names to numbers"));
        terms = terms.budget(&field, share?.get());
    }
    Ok(terms)
}

fn narrow(given: Given) -> Outcome {
    answer(
        chain(&given)?.narrow(&*given.signer(0)?, given.authority(1)?, &terms(&given)?)?.to_value(),
    )
}

fn status_list(given: Given) -> Outcome {
    let (url, ttl) = (given.text("url")?, given.number("ttl")?.unwrap_or(60.0));
    answer(token::status_list(given.guard(0)?, &*given.signer(1)?, url, ttl)?)
}

fn verifier(given: Given) -> Outcome {
    let fetch = |url: &str| ask(vec!["status", url]);
    let mut builder = Verifier::builder().status_lists(given.texts("statusUrls")?, fetch);
    builder = builder.profile(given.parsed("profile")?.unwrap_or_default());
    builder = publics(&given, "trusted")?.into_iter().fold(builder, VerifierBuilder::trust);
    builder = given.optional("audience")?.into_iter().fold(builder, VerifierBuilder::audience);
    let own_key = given.value("ownKey").map(public).transpose()?;
    builder = own_key.into_iter().fold(builder, VerifierBuilder::own_key);
    let store = given.optional("store")?.map(Store::named).transpose()?;
    builder = store.into_iter().fold(builder, VerifierBuilder::store);
    if given.flag("bearer")? {
        builder = builder.accept_bearer_tokens();
    }
    made(Handle::Verifier(builder.build()?.into()), Value::Null)
}

fn verify(given: Given) -> Outcome {
    let now = given.number("now")?.map_or(Some(SystemTime::now()), |millis| {
        SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(millis / 1e3).ok()?)
    });
    let now = now.ok_or_else(|| invalid("`now` is before 1970"))?;
    let valid = given.verifier(0)?.verify_at(&chain(&given)?, now)?;
    let expires = valid.expires().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    answer(Object::from([
        ("agent", Value::from(valid.agent())),
        ("principal", valid.principal().into()),
        ("authority", valid.authority().to_wire()),
        ("expires", (expires.as_secs_f64() * 1e3).into()),
        ("profile", valid.profile().as_str().into()),
        ("unchecked", valid.unchecked().iter().copied().collect()),
    ]))
}
