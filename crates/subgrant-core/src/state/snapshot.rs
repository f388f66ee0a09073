//! A state written down, so that a process can skip the entries that it covers.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::pending::Calls;
use super::{Node, State};
use crate::Text;
use crate::authority::Authority;
use crate::digest::Digest;
use crate::entry::{Adopt, Adopted, Event, Root, decode};
use crate::origin::Origins;

/// What grows with a run is binary, for speed. The rest holds free-form values, and is JSON.
#[derive(Serialize, Deserialize)]
struct Snapshot<'a, N, C, O> {
    /// The rest of the state, and each distinct authority. The root entry is not repeated.
    json: &'a str,
    nodes: N,
    /// For each node below the root, the places of what it asked for and of what it holds.
    held: Vec<[usize; 2]>,
    calls: C,
    origins: O,
}

/// The terms of a run that has adopted, and its root's name.
type Terms = Option<(Adopt, Adopted, Text)>;

impl State {
    /// The bytes that [`State::restored`] reads. Their form holds for one release only.
    pub fn snapshot(&self) -> Option<Vec<u8>> {
        let (mut authorities, mut places) = (Vec::new(), HashMap::default());
        let mut held = Vec::new();
        for node in self.nodes.iter().skip(1) {
            held.push([&node.requested, &node.authority].map(|authority| {
                *places.entry(authority.canonical()).or_insert_with(|| {
                    authorities.push(authority);
                    authorities.len() - 1
                })
            }));
        }
        let terms: Terms = self.root.adopted.as_ref().map(|adopted| {
            let adopt = Adopt { format: self.format, ..Adopt::of(&self.root) };
            (adopt, (**adopted).clone(), self.root.agent.clone())
        });
        let json = &serde_json::to_string(&(self, authorities, terms)).ok()?;
        let (nodes, calls, origins) = (&self.nodes, &self.calls, &self.origins);
        postcard::to_stdvec(&Snapshot { json, nodes, held, calls, origins }).ok()
    }

    /// The state in a snapshot of the run whose ledger starts with `first_line`.
    ///
    /// Nothing in it is decided again, so the caller must know that it is authentic.
    pub fn restored(first_line: &str, bytes: &[u8]) -> Option<State> {
        let Snapshot::<Vec<Node>, Calls, Origins> { json, nodes, held, calls, origins } =
            postcard::from_bytes(bytes).ok()?;
        let (rest, authorities, terms): (State, Vec<Authority>, Terms) =
            serde_json::from_str(json).ok()?;
        let mut state = State { nodes, calls, origins, ..rest };
        let first = root_with_hash(first_line, state.first_hash)?;
        state.root = match terms {
            Some((adopt, adopted, agent)) => {
                Arc::new(Root { agent, adopted: Some(adopted.into()), ..first.after(&adopt) })
            }
            None => first.into(),
        };
        let (root, others) = state.nodes.split_first_mut()?;
        (root.requested, root.authority) =
            (state.root.authority.clone(), state.root.authority.clone());
        for (node, [requested, granted]) in others.iter_mut().zip(held) {
            node.requested = authorities.get(requested)?.clone();
            node.authority = authorities.get(granted)?.clone();
        }
        Some(state)
    }
}

/// The root in `line`, if that is the very text which was hashed to `hash`.
///
/// Hashing the text costs a hook's process far less than writing the whole policy out again.
fn root_with_hash(line: &str, hash: Digest) -> Option<Root> {
    let (before, after) = line.split_once(&format!(r#""hash":"{hash}","#))?;
    let prev_hash = Digest::default().to_string();
    if Digest::of(&[prev_hash.as_bytes(), before.as_bytes(), after.as_bytes()]) != hash {
        return None;
    }
    let Event::Root(root) = decode(line).ok()?.entry.event else { return None };
    Some(*root)
}

/// A map as a list of pairs, since JSON's keys can only be text.
pub(super) mod pairs {
    use super::*;

    pub(in crate::state) fn serialize<K: Serialize, V: Serialize, S: Serializer>(
        map: &HashMap<K, V>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub(in crate::state) fn deserialize<'de, K, V, D>(
        deserializer: D,
    ) -> Result<HashMap<K, V>, D::Error>
    where
        K: Deserialize<'de> + Eq + Hash,
        V: Deserialize<'de>,
        D: Deserializer<'de>,
    {
        Ok(Vec::<(K, V)>::deserialize(deserializer)?.into_iter().collect())
    }
}
