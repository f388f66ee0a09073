use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use subgrant::Value;
use subgrant::keys::{Algorithm, Signer, SigningKey};
use subgrant::token::{Chain, Presentation, Profile, Verifier};
use subgrant_core::digest::Digest;

/// Each line is one token's claims. However it is signed, no valid chain widens along its length.
pub fn token(input: &[u8]) {
    if let Ok(carried) = Value::parse(input)
        && let Ok(presented) = Presentation::from_value(Some(&carried))
    {
        let _ = presented.chain().inspect();
    }
    profiles_that_accept(input);
}

fn profiles_that_accept(input: &[u8]) -> usize {
    let key = SigningKey::from_bytes(Algorithm::Hs256, &[7; 32]).unwrap();
    let header = BASE64.encode(r#"{"alg":"HS256","c14n":"JCS","typ":"at+jwt"}"#);
    let (mut tokens, mut parent) = (Vec::new(), None::<String>);
    for line in input.split(|byte| *byte == b'\n').take(4) {
        let Ok(Value::Object(mut claims)) = Value::parse(line) else { continue };
        parent.iter().for_each(|hash| claims.insert("par_hash", hash.as_str()));
        let signed = format!("{header}.{}", BASE64.encode(Value::from(claims).to_string()));
        parent = Some(BASE64.encode(Digest::of(&[signed.as_bytes()]).0));
        tokens.push(format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes()).unwrap())));
    }

    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_227_674);
    let mut accepting = 0;
    for profile in [Profile::V01, Profile::V02] {
        let verifier = Verifier::builder().trust(key.verifying_key()).profile(profile);
        let verifier = match profile {
            Profile::V01 => verifier.accept_bearer_tokens(),
            _ => verifier.audience("crm"),
        };
        let verifier = verifier.build().unwrap();
        let verify = |length| verifier.verify_at(&Chain::new(tokens.iter().take(length)), now);
        let Ok(leaf) = verify(tokens.len()) else { continue };
        accepting += 1;
        for above in (1..tokens.len()).flat_map(verify) {
            assert!(leaf.expires() <= above.expires());
            assert!(leaf.authority().scopes().all(|scope| above.authority().covers_scope(scope)
                || above.authority().hands_down().next().is_some()));
        }
    }
    accepting
}

#[test]
fn the_seed_gets_past_the_signatures() {
    assert_eq!(profiles_that_accept(include_bytes!("../inputs/token/seed.jsonl")), 1);
}
