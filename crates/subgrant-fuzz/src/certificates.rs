use subgrant::internal::check_certificates;

/// `tests/stores/make_fuzz_seeds.py` makes this root and the seeds, and keeps no key.
const ROOT: &[u8] = include_bytes!("certificates/root.der");
/// 2027-01-01, from which the seeds' dates are counted.
const NOW: u64 = 1_798_761_600;
const HOST: &str = "db.test";
/// In the subject of each seed that should pass, and of no other.
const HONEST: &[u8] = b"honest server";

/// A fuzzer cannot sign, so no edit or new order of certificates may pass but an honest server's.
///
/// The input is a byte that counts the revocation lists, then those lists, the server's own
/// certificate and the others that it sends. Each of those starts with its length, in two bytes.
pub fn certificates(input: &[u8]) {
    let Some((lists, sent)) = read(input) else { return };
    let Some(own) = sent.first() else { return };
    if check_certificates(&[ROOT], &lists, &sent, HOST, NOW).is_ok() {
        assert!(is_honest(own));
    }
    // A pinned certificate needs no signature, so this reaches what reads names and extensions.
    if check_certificates(&sent, &lists, &sent, HOST, NOW).is_ok() {
        assert!(check_certificates(&sent, &[], &sent, HOST, NOW).is_ok(), "a list only refuses");
    }
}

fn is_honest(certificate: &[u8]) -> bool {
    certificate.windows(HONEST.len()).any(|part| part == HONEST)
}

type Parts<'a> = Vec<&'a [u8]>;

fn read(input: &[u8]) -> Option<(Parts<'_>, Parts<'_>)> {
    let (count, mut rest) = input.split_first()?;
    let mut parts = Vec::new();
    while let Some((length, after)) = rest.split_first_chunk() {
        let (part, after) = after.split_at_checked(u16::from_be_bytes(*length).into())?;
        parts.push(part);
        rest = after;
    }
    let (lists, sent) = parts.split_at_checked((*count).into())?;
    Some((lists.to_vec(), sent.to_vec()))
}

/// The target would also hold of a check that refused everything.
#[test]
fn the_honest_seeds_are_accepted() {
    for name in ["version-1", "below-a-middle", "limited"] {
        let path = format!("{}/inputs/certificates/honest-{name}", env!("CARGO_MANIFEST_DIR"));
        let input = std::fs::read(path).unwrap();
        let (lists, sent) = read(&input).unwrap();
        assert_eq!(check_certificates(&[ROOT], &lists, &sent, HOST, NOW), Ok(()), "{name}");
    }
}
