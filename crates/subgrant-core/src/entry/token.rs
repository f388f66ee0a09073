//! What a ledger records of authority that leaves or arrives in a token.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::json::Object;
use crate::time::Timestamp;
use crate::{NodeId, Text};

/// The hop that a node's authority came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    /// The agent that the token names.
    pub agent: Text,
    /// When the token ends, and the node with it.
    pub expires: Timestamp,
    /// The token's `iss`.
    pub issuer: Text,
    /// The token's `jti`. Ours begin with the name of the sender's node.
    pub jti: Text,
    /// The marks that the token carries, which the run takes on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Text>,
    /// How deep the agents that work under the token may nest.
    pub max_depth: u64,
    /// The token itself, which the run needs to extend its chain. A bearer token is not kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Text>,
    /// The token's hash, as its sender's [`Mint`] and its child's `par_hash` give it.
    pub token_hash: Text,
}

/// A node's authority left in a token.
#[derive(Clone, Debug, PartialEq)]
pub struct Mint {
    /// The sender.
    pub node: NodeId,
    /// The service that may accept the token.
    pub audience: Text,
    /// The thumbprint of the key that holds it.
    pub holder: Text,
    /// When it ends.
    pub expires: Timestamp,
    /// The run's marks, which it carries.
    pub marks: Vec<Text>,
    /// What it takes of each total, by the ceiling's key. All of it counts as spent.
    pub shares: Object,
    /// The token's hash.
    pub token_hash: Text,
}

/// A token was presented, and its node must remember something of the request.
#[derive(Clone, Debug, PartialEq)]
pub struct Present {
    /// The node of the token.
    pub node: NodeId,
    /// What is remembered.
    pub with: Presented,
}

/// What a [`Present`] entry remembers.
#[derive(Clone, Debug, PartialEq)]
pub enum Presented {
    /// The hash of a proof's id, which is not accepted again, and when the proof is too old anyway.
    Proof(Digest, Timestamp),
    /// The service's id for a task that the request began, which no other token may resume.
    Task(Text),
}
